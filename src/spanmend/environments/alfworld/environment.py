"""The ALFWorld environment. A step is one command to the game."""

from dataclasses import dataclass
from functools import cached_property

from spanmend.base import digest_of
from spanmend.cases.actions import Action, Actions, Command, Observation
from spanmend.cases.case import Case
from spanmend.environments.alfworld import grammars
from spanmend.environments.alfworld.engine import GameEngine, GameState
from spanmend.environments.alfworld.games import Game
from spanmend.environments.alfworld.spec import AlfworldSpec
from spanmend.environments.protocol import Standing, Verdict
from spanmend.errors import EnvironmentFailure

_ENDED = Observation(exit_code=0, output="The task is done, and the game has ended.")
_PLANNING_ROUNDS = 4


class AlfworldEnvironment:
    fidelity = AlfworldSpec.fidelity
    can_judge = True

    def __init__(self, case: Case, game: Game) -> None:
        self._case = case
        self._game = game
        self._shared: Shared | None = None
        self._mismatch = grammars.mismatch(case, game.grammar)
        self.ran_on = {"game": f"sha256:{game.sha256}", "grammar": game.grammar.name}
        self.warnings: tuple[str, ...] = (self._mismatch,) if self._mismatch else ()
        if any(map(game.grammar.other.places, case.reference)):
            written = f"the reference is written {game.grammar.other}"
            self.warnings += (f"{written}, and this game takes {game.grammar}",)

    def reference(self) -> Actions:
        """The case's own, or else the planner's plan from the start."""
        return self._case.reference or self.start().plan()

    def instructions(self) -> str:
        commands = grammars.instructions(self._game.grammar)
        if self._case.task and "Your task is to:" in self._case.task:
            return commands
        return f"{commands}\n\nThe game opens with:\n{self.opening()}"

    def opening(self) -> str:
        """The room and the task, as the game words them."""
        return self.start().shared.engine.opening

    def beyond_repair(self) -> str | None:
        return self._mismatch

    def start(self, *, confirming: bool = False) -> "LiveAlfworld":
        if confirming:
            shared = Shared(GameEngine(self._game, shortcuts=False))
        else:
            shared = self._shared = self._shared or Shared(GameEngine(self._game, shortcuts=True))
        return LiveAlfworld(shared, shared.engine.start, owns_engine=confirming)

    def close(self) -> None:
        if self._shared:
            self._shared.engine.close()


class Shared:
    """An engine, and the plans made in it. Any number of live games take turns on it."""

    def __init__(self, engine: GameEngine) -> None:
        self.engine = engine
        self._plans: dict[str, list[str]] = {}

    def key(self, state: GameState) -> str | None:
        if state.won:
            return digest_of("won")
        rules = self.engine.rules
        facts = sorted(fact for fact in state.plain_facts() if fact[0] in rules.observable)
        return digest_of(str(facts)) if rules.facts_are_exact else None

    def plan(self, state: GameState) -> list[str]:
        """Each plan is played: the planner takes a part of the goal that is met now, such as
        standing by the lamp, to stay met. What is left of a plan is the plan from there on."""
        keys: list[str | None] = []
        commands: list[str] = []
        for _ in range(_PLANNING_ROUNDS):
            for command in self._planned(state):
                keys.append(self.key(state))
                commands.append(command)
                state = self.engine.step(state, command)[1]
                if state.won:
                    self._plans |= {key: commands[at:] for at, key in enumerate(keys) if key}
                    return commands
            if not commands:
                break
        return []

    def _planned(self, state: GameState) -> list[str]:
        if state.won:
            return []
        return self._plans.get(self.key(state) or "") or self.engine.plan(state)


@dataclass
class LiveAlfworld:
    shared: Shared
    state: GameState
    owns_engine: bool = False

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        if not isinstance(action, Command):
            raise EnvironmentFailure(f"ALFWorld cannot run an action of kind {action.kind}")
        if self.state.won:
            return _ENDED
        seen, self.state = self.shared.engine.step(self.state, action.text)
        return seen

    def judge(self) -> Verdict:
        reason = "" if self.state.won else "the game is not won"
        return Verdict(passed=self.state.won, reason=reason, state=self.state_key())

    def standing(self) -> Standing:
        if self.state.won:
            return Standing(progress=1, over=True)
        return Standing(progress=self.shared.engine.rules.progress(self.state.plain_facts()))

    def plan(self) -> Actions:
        return tuple(Command(text=command) for command in self.shared.plan(self.state))

    def differences(self) -> None:
        return None

    def state_key(self) -> str | None:
        return self.shared.key(self.state)

    def snapshot(self) -> "AlfworldSnapshot | None":
        return None if self.owns_engine else AlfworldSnapshot(self.shared, self.state)

    def close(self) -> None:
        if self.owns_engine:
            self.shared.engine.close()


@dataclass(frozen=True)
class AlfworldSnapshot:
    shared: Shared
    state: GameState

    @cached_property
    def size(self) -> int:
        return 100 * sum(map(len, self.state.facts.values()))

    def fork(self) -> LiveAlfworld:
        return LiveAlfworld(self.shared, self.state)

    def close(self) -> None:
        """The state lasts as long as its engine."""
