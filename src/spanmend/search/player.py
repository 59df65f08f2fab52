"""Really running actions and checks: the only code in the search that touches an environment."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol, Self

from spanmend.cases.actions import Action, Actions, Observation
from spanmend.comparison import same_observation
from spanmend.environments.protocol import Environment, Live, Snapshot, Verdict


class Position(Protocol):
    """Somewhere in a run: a live environment, or the memo's stand-in for one."""

    def step(self, action: Action, *, apart: bool = False) -> Observation: ...

    def judge(self) -> Verdict: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Played:
    observations: tuple[Observation, ...]
    verdict: Verdict | None

    @property
    def passed(self) -> bool:
        return self.verdict is not None and self.verdict.passed


class Player:
    """Counts every action that really runs, and tells `on_check` of every check that does."""

    def __init__(self, environment: Environment, on_check: Callable[[Verdict], None]) -> None:
        self.environment = environment
        self.on_check = on_check
        self.steps_executed = 0
        self.judges = environment.can_judge

    def start(self, *, confirming: bool = False) -> "Counted":
        return Counted(self, self.environment.start(confirming=confirming))

    def fork(self, snapshot: Snapshot) -> "Counted":
        return Counted(self, snapshot.fork())

    def play(
        self,
        position: Position,
        actions: Actions,
        *,
        ending: Sequence[Observation] = (),
        apart: range = range(0),
        at_end: Callable[[], None] = lambda: None,
    ) -> Played:
        """Run, judge and close. The last actions must give back `ending`, or the run fails.

        The actions at the indexes `apart` give their stderr on its own.
        """
        seen: list[Observation] = []
        first_bound = len(actions) - len(ending)
        fidelity = self.environment.fidelity
        with closing(position):
            for index, action in enumerate(actions):
                seen.append(position.step(action, apart=index in apart))
                if index >= first_bound and not same_observation(
                    seen[-1], ending[index - first_bound], fidelity
                ):
                    reason = "a step of the suffix gave back something else"
                    return Played(tuple(seen), Verdict(passed=False, reason=reason))
            at_end()
            return Played(tuple(seen), position.judge() if self.judges else None)


@dataclass(frozen=True)
class Counted:
    player: Player
    live: Live

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        self.player.steps_executed += 1
        return self.live.step(action, apart=apart)

    def judge(self) -> Verdict:
        verdict = self.live.judge()
        self.player.on_check(verdict)
        return verdict

    def take(self) -> Self:
        """As a Cursor gives up its live environment."""
        return self

    def close(self) -> None:
        self.live.close()
