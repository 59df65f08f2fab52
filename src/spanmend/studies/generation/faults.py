"""The ways in which the agent errs, as edits of a correct plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from spanmend.records.measures import FaultKind
from spanmend.studies.generation.plans import Intent, ResultOf, Task


@dataclass(frozen=True)
class InjectedFault:
    kind: FaultKind
    place: int
    edits: dict[int, tuple[Intent, ...]]
    """By place in the plan, what the agent does instead."""


def apply(plan: Sequence[Intent], faults: Sequence[InjectedFault]) -> list[Intent]:
    edits = {place: edit for fault in faults for place, edit in fault.edits.items()}
    return [each for place, intent in enumerate(plan) for each in edits.get(place, (intent,))]


def step_of(fault: InjectedFault, faults: Sequence[InjectedFault]) -> int:
    """Its number in a run that has all of `faults`."""
    shift = sum(len(edit) - 1 for f in faults for p, edit in f.edits.items() if p < fault.place)
    return fault.place + shift + (2 if fault.kind == "extra" else 1)


def draw_fault(
    random: Random, task: Task, kind: FaultKind, places: Sequence[int]
) -> InjectedFault | None:
    """At a random one of the places where this kind can happen, if there is any."""
    for place in random.sample(places, len(places)):
        intent = task.plan[place]
        match kind:
            case "omitted":
                return InjectedFault(kind, place, {place: ()})
            case "extra":
                return draw_extra(random, task, place, list(task.tools))
            case "swapped":
                if place + 1 < len(task.plan):
                    return InjectedFault(
                        kind, place, {place: (task.plan[place + 1], intent), place + 1: ()}
                    )
            case "wrong_tool":
                if names := _confusable(task, intent.tool):
                    wrong = intent._replace(tool=random.choice(names))
                    return InjectedFault(kind, place, {place: (wrong,)})
            case "wrong_argument" | "stale_value":
                if variants := _with_another_argument(task, place, stale=kind == "stale_value"):
                    return InjectedFault(kind, place, {place: (random.choice(variants),)})
    return None


def draw_extra(random: Random, task: Task, place: int, names: Sequence[str]) -> InjectedFault:
    """A well-typed call after `place`. `names` must include a tool that takes no argument."""
    while True:
        name = random.choice(names)
        pools = [task.values(kind, place + 1) for kind in task.tools[name].parameters.values()]
        if all(pools):
            extra = Intent(None, name, tuple(random.choice(pool) for pool in pools))
            return InjectedFault("extra", place, {place: (task.plan[place], extra)})


def dependants(plan: Sequence[Intent]) -> list[int]:
    """For each call, how many later ones need its result, directly or not."""
    found: list[set[int]] = [set() for _ in plan]
    for place in reversed(range(len(plan))):
        for argument in plan[place].arguments:
            if isinstance(argument, ResultOf):
                found[argument.place] |= found[place] | {place}
    return [len(each) for each in found]


def _confusable(task: Task, name: str) -> list[str]:
    """The tools that take the same types, or failing that as many arguments."""
    types = {n: list(tool.parameters.values()) for n, tool in task.tools.items()}
    right = types.pop(name)
    alike = [n for n, each in types.items() if each == right]
    return alike or [n for n, each in types.items() if len(each) == len(right)]


def _with_another_argument(task: Task, place: int, *, stale: bool) -> list[Intent]:
    """The stale value is the result of that type just before the right one. Any other is wrong."""
    intent = task.plan[place]
    variants = []
    for position, kind in enumerate(task.tools[intent.tool].parameters.values()):
        right = intent.arguments[position]
        older = task.values(kind, right.place)[-1:] if isinstance(right, ResultOf) else []
        others = [each for each in task.values(kind, place) if each != right and each not in older]
        for value in older if stale else others:
            arguments = (*intent.arguments[:position], value, *intent.arguments[position + 1 :])
            variants.append(intent._replace(arguments=arguments))
    return variants
