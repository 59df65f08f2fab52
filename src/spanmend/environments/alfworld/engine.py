"""One game in TextWorld's engine, which can be put back into any state that it has been in."""

from dataclasses import dataclass
from typing import Any

from spanmend.cases.actions import Observation
from spanmend.environments.alfworld import library, planner
from spanmend.environments.alfworld.games import Game
from spanmend.environments.alfworld.rules import Fact, Rules
from spanmend.errors import EnvironmentFailure


@dataclass(frozen=True, eq=False)
class GameState:
    """A GameEngine's state. The native library decides what is possible and won, and TextWorld
    words outputs from its own copy of the facts."""

    native_id: int
    facts: dict[Any, frozenset[Any]]
    """Those that can change, by signature."""
    won: bool

    def plain_facts(self) -> set[Fact]:
        return {(fact.name, fact.names) for facts in self.facts.values() for fact in facts}


class _Env(library.PddlEnv):  # type: ignore[misc]
    def __init__(self, native: Any) -> None:
        library.textworld.Environment.__init__(self, library.textworld.EnvInfos(won=True))
        self.downward_lib = native
        self.commands: dict[int, str] | None = None
        """By operator, if each is worded only once. TextWorld words them all after every step."""

    def _gather_infos(self) -> None:
        if self.commands is None:
            super()._gather_infos()
            return
        actions = self._pddl_state.all_applicable_actions()
        self.state.update(
            won=self._pddl_state.check_goal(),
            lost=False,
            _valid_actions=actions,
            _valid_commands=[self.commands.get(each.id) or self._word(each) for each in actions],
        )

    def _word(self, action: Any) -> str:
        assert self.commands is not None
        infos = self._entity_infos
        context = {
            "state": self._pddl_state,
            "facts": [],
            "variables": {slot.name: infos[value.name] for slot, value in action.mapping.items()},
            "mapping": action.mapping,
            "entity_infos": infos,
        }
        self.commands[action.id] = self._logic.grammar.derive(action.command_template, context)
        return self.commands[action.id]


class GameEngine:
    def __init__(self, game: Game, *, shortcuts: bool) -> None:
        self._name = game.name
        with library.using(f"load {game.name}"):
            self._native = library.borrow()
            try:
                self._load(game, shortcuts)
            except BaseException:
                self.close()
                raise

    def _load(self, game: Game, shortcuts: bool) -> None:
        env = self._env = _Env(self._native)
        library.AlfredDemangler(env).load(game.texts)
        templates = [action.template for action in env._logic.actions.values()]
        self.rules = Rules(env._pddl_state.task, game.texts["grammar"], templates)
        if shortcuts and self.rules.commands_are_fixed:
            env.commands = {}
        self.opening: str = env.reset().feedback
        self._present: GameState | None = None
        self.start = self._remember({})

    def step(self, state: GameState, command: str) -> tuple[Observation, GameState]:
        """A command that the game does not take exits 1."""
        with library.using(f"answer a command in {self._name}"):
            self._enter(state)
            self._present = None  # in case the step fails half way
            output = self._env.step(command)[0].feedback
            if self._env._last_action is None:
                self._present = state
                return Observation(exit_code=1, output=output), state
            return Observation(exit_code=0, output=output), self._remember(state.facts)

    def plan(self, state: GameState) -> list[str]:
        """As the planner gives it, which does not always win."""
        with library.using(f"plan in {self._name}"):
            self._enter(state)
            things = self.rules.of_the_goal(state.plain_facts())
            whole = self._env._pddl_state.sas_replan
            return self._solve(planner.narrowed(whole, things)) or self._solve(whole)

    def close(self) -> None:
        with library.using("close a game"):
            if self._native:
                library.give_back(self._native)
            self._native = None

    def _solve(self, task: str) -> list[str]:
        self._native.load_sas_replan(task.encode())
        env = self._env
        return planner.within_limit(lambda: env._pddl_state.replan(env._entity_infos))

    def _remember(self, before: dict[Any, frozenset[Any]]) -> GameState:
        facts = {
            signature: frozenset(facts)
            for signature, facts in self._env._pddl_state._facts.items()
            if signature.name in self.rules.changing
        }
        # Most sets are as they were, and a search keeps thousands of states.
        facts |= {signature: old for signature, old in before.items() if old == facts[signature]}
        self._present = GameState(self._native.get_state_id(), facts, bool(self._env.state["won"]))
        return self._present

    def _enter(self, state: GameState) -> None:
        if not self._native:  # another game may have it by now
            raise EnvironmentFailure(f"{self._name} has been closed")
        if state is self._present:
            return
        self._native.set_state_id(state.native_id)
        facts = self._env._pddl_state._facts
        for signature in facts:
            if signature.name in self.rules.changing:
                facts[signature] = set(state.facts.get(signature, ()))
        self._env._gather_infos()
        self._present = state
