"""What a game's PDDL and grammar say about its states: which facts matter, and to what."""

import re
from collections.abc import Iterable, Iterator, Set
from functools import cached_property
from typing import Any

Fact = tuple[str, tuple[str, ...]]
_Condition = tuple[Fact, bool]
"""A fact, and whether it should hold."""


class Rules:
    def __init__(self, task: Any, grammar: str, templates: Iterable[str]) -> None:
        """`task` is the translator's, in which the goal is a disjunction of axioms."""
        self._task = task
        self._at_start = {(f.predicate, tuple(f.args)) for f in task.init if hasattr(f, "args")}
        effects = [effect for action in task.actions for effect in action.effects]
        self._fluents = {effect.literal.predicate for effect in effects}
        conditions = [
            task.goal,
            *(action.precondition for action in task.actions),
            *(axiom.condition for axiom in task.axioms),
        ]
        tested = {literal.predicate for each in conditions for literal in _literals(each)}

        # TextWorld notes a deleted fact as `not_fact`, and its grammar reads some of those.
        self.changing = self._fluents | {f"not_{name}" for name in self._fluents}
        self.observable = self.changing & (tested | _queried(grammar))
        """The changing predicates that a command, an output or the goal can depend on."""
        self.facts_are_exact = not any(
            effect.literal.predicate in tested and any(_literals(effect.condition))
            for effect in effects
        )
        """TextWorld's facts take on a conditional effect whether or not its condition held."""
        self.commands_are_fixed = not any(
            "#" in template or _queried(template) & self.changing for template in templates
        )
        """An operator is worded alike in every state."""

    def progress(self, facts: Set[Fact]) -> float | None:
        """Of the goal's conditions still to be met at the start, the share that is met, for the
        choice of objects that meets most. None if the goal cannot be met at all."""
        if not self._goals or not (at_start := self._unmet(self._at_start)):
            return None
        return max(0.0, 1 - self._unmet(facts) / at_start)

    def of_the_goal(self, facts: Set[Fact]) -> set[str]:
        """The things that the goal may be met with, and the receptacles that hold them now."""
        named = {name for goal in self._goals for (_, names), _ in goal for name in names}
        holding = (names for predicate, names in facts if predicate == "inreceptacle")
        return named | {receptacle for thing, receptacle in holding if thing in named}

    def _unmet(self, facts: Set[Fact]) -> int:
        return min(sum((fact in facts) != holds for fact, holds in goal) for goal in self._goals)

    @cached_property
    def _goals(self) -> set[frozenset[_Condition]]:
        """The changing conditions of the goal, for each choice of objects that the others allow."""
        goal = self._task.goal
        axioms = [each for each in self._task.axioms if each.name == getattr(goal, "predicate", "")]
        ways = [(each.parameters, each.condition) for each in axioms] or [([], goal)]
        return {
            conditions
            for parameters, condition in ways
            for conditions in self._ground(list(_literals(condition)), parameters, {})
        }

    def _ground(
        self, literals: list[Any], free: list[Any], chosen: dict[str, str]
    ) -> Iterator[frozenset[_Condition]]:
        conditions = [
            ((each.predicate, tuple(chosen.get(arg, arg) for arg in each.args)), not each.negated)
            for each in literals
            if all(arg in chosen or not arg.startswith("?") for arg in each.args)
        ]
        changing = frozenset(each for each in conditions if each[0][0] in self._fluents)
        if any((fact in self._at_start) != holds for fact, holds in set(conditions) - changing):
            return
        if not free:
            yield changing
            return
        for thing in self._task.objects:
            if thing.type_name == free[0].type_name:
                yield from self._ground(literals, free[1:], {**chosen, free[0].name: thing.name})


def _literals(condition: Any) -> Iterator[Any]:
    if hasattr(condition, "predicate"):
        yield condition
    for part in condition.parts:
        yield from _literals(part)


def _queried(text: str) -> set[str]:
    return set(re.findall(r"([\w-]+)\s*\(", text))
