"""Run actions and checks in one case's environment, and keep count of what really ran."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Protocol, Self

from spanmend.activity import counting, doing
from spanmend.cases.actions import Action, Actions, Observation
from spanmend.cases.case import Step
from spanmend.cases.files import Files
from spanmend.environments.file_states import files_of, workspace_of
from spanmend.environments.protocol import (
    Environment,
    Inventory,
    Live,
    Snapshot,
    Verdict,
    inventory_of,
    objection_to,
    start_shared,
)
from spanmend.errors import EnvironmentFailure
from spanmend.execution.comparison import same_observation
from spanmend.execution.edited_files import EditedFiles
from spanmend.execution.idle_cores import IdleCores
from spanmend.execution.snapshots import ROOM
from spanmend.records.trace import Checked, Stage, TraceWriter

_SECONDS_TO_RECHECK = 2
_DOING = {"replay": "replaying", "audit": "auditing", "confirmation": "confirming"}


class Position(Protocol):
    """A place in a run to go on from: a live environment, or the memo's stand-in for one."""

    def step(self, action: Action, *, apart: bool = False) -> Observation: ...

    def judge(self) -> Verdict: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Playback:
    """What a list of actions gave back, and the check's verdict on where they ended."""

    observations: tuple[Observation, ...]
    verdict: Verdict | None
    differences: tuple[str, ...] | None = None
    inventory: Inventory | None = None
    """These two describe the end state before the check, if `replay` was asked for them."""
    writes: tuple[Files, ...] | None = None
    """What each action wrote, if `replay` was asked to watch, and could."""
    unwatched: str | None = None
    """Why it could not."""
    edits_differing: Mapping[int, str] = field(default_factory=dict)
    """By step, how a file was not as recorded, if `replay` was given the recorded steps."""
    seconds_to_judge: float = field(default=0, compare=False)

    @property
    def passed(self) -> bool:
        return self.verdict is not None and self.verdict.passed


@dataclass
class Replayer:
    """An open case's environment. `open_case` makes one."""

    environment: Environment
    check_runs: int = 1
    most_check_runs: int = 1
    """A cheap check runs this often."""
    snapshots: bool = True
    shares: bool = True
    cheap_audit: float = 0
    """If replaying every failed attempt takes at most these seconds, all are replayed."""
    snapshot_room: float = ROOM
    cores: IdleCores | None = None
    """There are none if the case has only its own, or if its sandboxes could meet."""
    trace: TraceWriter | None = None
    stage: Stage = "replay"
    """The trace gives this as the reason why a check ran."""
    steps_executed: int = 0
    checks_executed: int = 0
    check_fault: str | None = None
    """Set only while every check so far has timed out, or has lacked a program."""
    resources: ExitStack = field(default_factory=ExitStack)
    """What must be closed before the environment is."""

    def __post_init__(self) -> None:
        self.judges = self.environment.can_judge
        self._lacking: dict[str, None] = {}

    @property
    def warnings(self) -> tuple[str, ...]:
        lacking = (f"the check could not find the command {each}" for each in self._lacking)
        return (*self.environment.warnings, *lacking)

    def start(self, *, confirming: bool = False) -> "CountingLive":
        return CountingLive(self, self.environment.start(confirming=confirming))

    def start_shared(self) -> "CountingLive":
        """It may share the start state with others, so no audit and no confirmation uses it."""
        return CountingLive(self, start_shared(self.environment)) if self.shares else self.start()

    def play(
        self,
        position: Position,
        actions: Actions,
        *,
        ending: Sequence[Observation] = (),
        apart: range = range(0),
        judge: bool = True,
    ) -> Playback:
        """Run the actions from a position, and then the check once.

        The last actions must give back `ending`, or the verdict is a failure. The actions at the
        indexes `apart` give their stderr on its own.
        """
        seen: list[Observation] = []
        first_bound = len(actions) - len(ending)
        fidelity = self.environment.fidelity
        with counting(f"{_DOING.get(self.stage, 'trying a change')}, step", actions) as counted:
            for index, action in enumerate(counted):
                seen.append(position.step(action, apart=index in apart))
                if index >= first_bound and not same_observation(
                    seen[-1], ending[index - first_bound], fidelity
                ):
                    reason = "a step of the suffix gave back something else"
                    return Playback(tuple(seen), Verdict(passed=False, reason=reason))
        return Playback(tuple(seen), position.judge() if judge and self.judges else None)

    def replay(
        self,
        actions: Actions,
        *,
        confirming: bool = False,
        ending: Sequence[Observation] = (),
        recheck: bool = True,
        differences: bool = False,
        inventory: bool = False,
        watch: bool = False,
        recorded: Sequence[Step] = (),
        after_a_step: Callable[[Observation], None] = lambda seen: None,
    ) -> Playback:
        """Run the actions straight from the start, with no snapshot and no memo.

        If their writes are kept, the check is run only once: `States` can run it again for less.
        """

        def again() -> bool:
            with closing(self.start(confirming=confirming)) as fresh:
                return self.play(fresh, actions).passed

        with closing(self.start(confirming=confirming)) as position:
            watch = watch and bool(workspace_of(self.environment))
            edited = EditedFiles(position.live, recorded)
            watched = _Watched(position, watch, edited, after_a_step)
            has_files = any(each.file_before or each.file_after for each in recorded)
            stepper = watched if watch or has_files else position
            played = self.play(stepper, actions, ending=ending, judge=False)
            if played.verdict:
                return played
            differs = position.live.differences() if differences else None
            files = inventory_of(position.live) if inventory and self.judges else None
            verdict, began = None, time.perf_counter()
            if self.judges:
                once = not recheck or watched.writes is not None
                verdict = position.judge() if once else self.judge_repeatedly(position, again)
            return Playback(
                played.observations,
                verdict,
                differs,
                files,
                watched.writes,
                watched.fault,
                edited.differing,
                time.perf_counter() - began,
            )

    def judge_repeatedly(
        self, position: "CountingLive", again: Callable[[], bool] | None
    ) -> Verdict:
        """Run the check several times on one state, to catch one that gives both verdicts.

        The first verdict is on that very environment, and the others are on forks. Where there is
        no fork, `again` reaches the state anew and judges it; without that, one run must do.
        """
        snapshot = self._snapshot_of(position.live) if self.check_runs > 1 else None
        try:
            first = position.judge()
            others = {self._judge_fork(snapshot) for _ in self.rechecks()} if snapshot else set()
        finally:
            if snapshot:
                snapshot.close()
        # Forks that all contradict their origin may be at fault themselves, so replays decide.
        if again and first.passed not in others:
            others = {again() for _ in self.rechecks()}
        return first.model_copy(update={"flaky": True}) if others - {first.passed} else first

    def accept(self, verdict: Verdict, recorded: Verdict | None) -> Verdict:
        """Turn a pass into a failure if it was not earned, as when the failing test is gone."""
        if verdict.passed and (why := objection_to(self.environment, verdict, recorded)):
            return verdict.model_copy(update={"passed": False, "reason": why})
        return verdict

    def note(self, verdict: Verdict) -> None:
        """Count a check that ran, and trace it."""
        fault = verdict.reason if verdict.timed_out else None
        fault = f"the check could not find {verdict.lacks}" if verdict.lacks else fault
        self.check_fault = fault if self.check_fault or not self.checks_executed else None
        self.checks_executed += 1
        if verdict.lacks:
            self._lacking[verdict.lacks] = None
        if self.trace:
            self.trace.write(Checked(stage=self.stage, verdict=verdict))

    def rechecks(self) -> Iterator[None]:
        """Yield once for each further run of the check on an end state."""
        deadline = time.monotonic() + _SECONDS_TO_RECHECK
        for done in range(1, max(self.check_runs, self.most_check_runs)):
            if done >= self.check_runs and time.monotonic() > deadline:
                return
            yield None

    def _snapshot_of(self, live: Live) -> Snapshot | None:
        with suppress(EnvironmentFailure):
            if self.snapshots and live.state_key():
                return live.snapshot()
        return None

    def _judge_fork(self, snapshot: Snapshot) -> bool:
        with closing(CountingLive(self, snapshot.fork())) as fork:
            return fork.judge().passed


@dataclass(frozen=True)
class CountingLive:
    """A live environment whose steps are counted, and whose checks go into the trace."""

    replayer: Replayer
    live: Live

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        self.replayer.steps_executed += 1
        return self.live.step(action, apart=apart)

    def judge(self) -> Verdict:
        with doing("running the check"):
            self.replayer.note(verdict := self.live.judge())
        return verdict

    def take(self) -> Self:
        """Give up the live environment, as the memo's Cursor does."""
        return self

    def close(self) -> None:
        self.live.close()


class _Watched:
    """A position that keeps what each step writes. If that fails, the steps still go on."""

    def __init__(
        self,
        position: CountingLive,
        watch: bool,
        edited: EditedFiles,
        after_a_step: Callable[[Observation], None],
    ) -> None:
        self._edited, self._after_a_step = edited, after_a_step
        self._position, self.judge, self.close = position, position.judge, position.close
        self.writes: tuple[Files, ...] | None = () if watch else None
        self.fault: str | None = None
        if watch:
            with self._giving_up():
                files_of(position.live).watch_writes()

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        self._edited.before_a_step()
        self._edited.after_a_step(seen := self._position.step(action, apart=apart))
        self._after_a_step(seen)
        if self.writes is not None:
            with self._giving_up():
                self.writes += (files_of(self._position.live).writes(),)
        return seen

    @contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            yield
        except EnvironmentFailure as failure:
            self.writes, self.fault = None, str(failure)
