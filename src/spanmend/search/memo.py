"""The states seen so far, so that no (state, action) and no check on a state runs twice."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

from spanmend.cases.actions import Action, Observation
from spanmend.cases.clock import A_WHILE, waits
from spanmend.environments.protocol import Verdict
from spanmend.search.player import Counted, Player
from spanmend.search.snapshots import Snapshots
from spanmend.search.thrift import Thrift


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
    def __init__(self, player: Player, room: float) -> None:
        """`room` is the cap on the snapshots' bytes."""
        self.player = player
        self.snapshots = Snapshots(room)
        self.thrift = Thrift()
        self._states: dict[tuple[str, _Wait | None], _State] = {}
        self._start: _State | None = None

    def start(self) -> "Cursor":
        if self._start:
            self.thrift.balance += self.thrift.start
            return Cursor(self, self._start, live=None)
        began = perf_counter()
        live = self.player.start()
        self.thrift.start = perf_counter() - began
        self._start = self.remember(live, None, None)
        return Cursor(self, self._start, live)

    def remember(
        self, counted: Counted, before: _State | None, action: Action | None
    ) -> _State | None:
        if not self.thrift.may_key():
            return None
        with self.spending():
            if (key := counted.live.state_key()) is None:
                return None
            wait = before.wait if before and before.key == key else None
            if action and waits(action):
                wait = _Wait(action.key, made_the_change=not before or before.key != key)
            if not (state := self._states.get((key, wait))) or self.snapshots.was_evicted(state):
                state = self._states.setdefault((key, wait), _State(key, wait))
                self.snapshots.take(state, counted.live)
            return state

    @contextmanager
    def spending(self) -> Iterator[None]:
        began = perf_counter()
        yield
        self.thrift.balance -= perf_counter() - began

    def close(self) -> None:
        self.snapshots.close()


class Cursor:
    """Follows known steps for free, and brings up a live environment at the first unknown one.

    Unlike a live environment, it can go on after it has been judged.
    """

    def __init__(self, memo: Memo, state: _State | None, live: Counted | None) -> None:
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
            self._memo.thrift.balance += edge.seconds
            self._follow(edge)
            return edge.seen
        live = self._caught_up()
        began = perf_counter()
        seen = live.step(action, apart=apart)
        seconds = perf_counter() - began
        after = self._memo.remember(live, before, action)
        self._follow(edge := _Edge(action, seen, after, seconds))
        self._reached = len(self._path)
        if before and edge.state:
            before.after[action.key, apart] = edge
        return seen

    def judge(self) -> Verdict:
        if (state := self._state) and state.verdict:
            self._memo.thrift.balance += state.seconds_to_judge
            return state.verdict
        live = self.take()
        try:
            began = perf_counter()
            verdict = live.judge()
            if state:
                state.verdict, state.seconds_to_judge = verdict, perf_counter() - began
            return verdict
        finally:
            live.close()

    def take(self) -> Counted:
        """The live environment in this state. The memo learns nothing more from it."""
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

    def _caught_up(self) -> Counted:
        if self._live and self._reached == len(self._path):
            return self._live
        with self._memo.spending():
            live = self._nearest()
            for edge in self._path[self._reached :]:
                live.step(edge.action)
            self._reached = len(self._path)
            state, snapshots = self._state, self._memo.snapshots
            if state and snapshots.was_evicted(state) and live.live.state_key() == state.key:
                snapshots.take(state, live.live)
        return live

    def _nearest(self) -> Counted:
        """A fork of the latest snapshot on the path, the live environment, or a new start."""
        memo = self._memo
        for reached in range(len(self._path), self._reached if self._live else -1, -1):
            state = self._path[reached - 1].state if reached else self._start
            if state in memo.snapshots and memo.thrift.may_fork(
                sum(edge.seconds for edge in self._path[:reached])
            ):
                self.close()
                began = perf_counter()
                self._live, self._reached = memo.player.fork(memo.snapshots.use(state)), reached
                memo.thrift.fork = perf_counter() - began
                break
        if not self._live:
            self._live, self._reached = memo.player.start(), 0
        return self._live
