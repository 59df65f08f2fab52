"""A memo of the states seen so far, so that no step and no check runs twice on one state."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

from spanmend.cases.actions import Action, Observation
from spanmend.cases.clock import A_WHILE, waits
from spanmend.environments.protocol import Live, Verdict
from spanmend.execution.replayer import CountingLive, Replayer
from spanmend.execution.snapshots import Snapshots
from spanmend.execution.time_balance import TimeBalance


@dataclass(eq=False, slots=True)
class _State:
    key: str
    wait: "_Wait | None"
    """The latest since the last change. That is all that the memo knows of the clock."""
    verdict: Verdict | None = None
    seconds_to_judge: float = 0
    after: dict[tuple[str, bool], "_Edge"] = field(default_factory=dict)


class _Wait(NamedTuple):
    action: str
    made_the_change: bool


class _Edge(NamedTuple):
    action: Action
    seen: Observation
    state: _State | None
    """None for a state with no key. Nothing is known of such a state, and nothing is kept."""
    seconds: float


class Memo:
    def __init__(self, replayer: Replayer) -> None:
        self.replayer = replayer
        self.snapshots = Snapshots(replayer.snapshot_room)
        self.time = TimeBalance()
        self._states: dict[tuple[str, _Wait | None], _State] = {}
        self._start: _State | None = None

    def start(self) -> "Cursor":
        if self._start:
            self.time.balance += self.time.start
            return Cursor(self, self._start, live=None)
        began = perf_counter()
        position = self.replayer.start_shared()
        self.time.start = perf_counter() - began
        self._start = self.remember(position.live, None, None)
        return Cursor(self, self._start, position)

    def remember(self, live: Live, before: _State | None, action: Action | None) -> _State | None:
        if not self.time.may_key():
            return None
        with self.spending():
            if (key := live.state_key()) is None:
                return None
            wait = before.wait if before and before.key == key else None
            if action and waits(action):
                wait = _Wait(action.key, made_the_change=not before or before.key != key)
            if not (state := self._states.get((key, wait))) or self.snapshots.was_evicted(state):
                state = self._states.setdefault((key, wait), _State(key, wait))
                self.snapshots.take(state, live)
            return state

    @contextmanager
    def spending(self) -> Iterator[None]:
        began = perf_counter()
        yield
        self.time.balance -= perf_counter() - began

    def close(self) -> None:
        self.snapshots.close()


class Cursor:
    """A cursor follows known steps for free, and brings up a live environment at a new one.

    Unlike a live environment, it can go on after it has been judged.
    """

    def __init__(self, memo: Memo, state: _State | None, live: CountingLive | None) -> None:
        self._memo = memo
        self._start = self._state = state
        self._path: list[_Edge] = []
        """From the start, without the quick steps that changed nothing."""
        self._live = live
        self._reached = 0
        """How much of the path the live environment has behind it."""

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        before = self._state
        if before and (edge := before.after.get((action.key, apart))):
            self._memo.time.balance += edge.seconds
            self._follow(edge)
            return edge.seen
        position = self._caught_up()
        self._memo.replayer.steps_executed += 1
        began = perf_counter()
        seen = position.live.step(action, apart=apart)
        seconds = perf_counter() - began
        after = self._memo.remember(position.live, before, action)
        self._follow(edge := _Edge(action, seen, after, seconds))
        self._reached = len(self._path)
        if before and edge.state:
            before.after[action.key, apart] = edge
        return seen

    def judge(self) -> Verdict:
        if (state := self._state) and state.verdict:
            self._memo.time.balance += state.seconds_to_judge
            return state.verdict
        position = self._caught_up()
        try:
            began = perf_counter()
            verdict = position.judge()
            if state:
                state.verdict, state.seconds_to_judge = verdict, perf_counter() - began
            return verdict
        finally:
            self.close()

    def take(self) -> CountingLive:
        """Hand over the live environment in this state. The memo learns nothing more from it."""
        live, self._live = self._caught_up(), None
        return live

    def close(self) -> None:
        if self._live:
            self._live.close()
            self._live = None

    def _follow(self, edge: _Edge) -> None:
        if edge.state is None or edge.state is not self._state or edge.seconds >= A_WHILE:
            self._state = edge.state
            self._path.append(edge)

    def _caught_up(self) -> CountingLive:
        if self._live and self._reached == len(self._path):
            return self._live
        with self._memo.spending():
            live = (position := self._nearest()).live
            for edge in self._path[self._reached :]:
                self._memo.replayer.steps_executed += 1
                live.step(edge.action)
            self._reached = len(self._path)
            state, snapshots = self._state, self._memo.snapshots
            if state and snapshots.was_evicted(state) and live.state_key() == state.key:
                snapshots.take(state, live)
        return position

    def _nearest(self) -> CountingLive:
        """Fork the latest snapshot on the path, or else go on live, or else start anew."""
        memo = self._memo
        for reached in range(len(self._path), self._reached if self._live else -1, -1):
            state = self._path[reached - 1].state if reached else self._start
            if state in memo.snapshots and memo.time.may_fork(
                sum(edge.seconds for edge in self._path[:reached])
            ):
                self.close()
                began = perf_counter()
                fork = memo.snapshots.use(state).fork()
                self._live, self._reached = CountingLive(memo.replayer, fork), reached
                memo.time.fork = perf_counter() - began
                break
        if not self._live:
            self._live, self._reached = memo.replayer.start_shared(), 0
        return self._live
