"""The states seen so far, so that no (state, action) and no check on a state runs twice."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from spanmend.cases.actions import Action, Observation
from spanmend.environments.protocol import Snapshot, Verdict
from spanmend.errors import EnvironmentFailure
from spanmend.search.player import Counted, Player

SNAPSHOT_BYTES = 2 * 1024**3
"""Past this, a case's new states get no snapshot and are reached by replay."""


@dataclass(eq=False)
class _State:
    snapshot: Snapshot | None = None
    verdict: Verdict | None = None
    after: dict[tuple[str, bool], tuple[Observation, "_State"]] = field(default_factory=dict)


class Memo:
    def __init__(self, player: Player) -> None:
        self.player = player
        self._states: dict[str, _State] = {}
        self._start: _State | None = None
        self._bytes = 0

    def start(self) -> "Cursor":
        if self._start:
            return Cursor(self, self._start, live=None)
        live = self.player.start()
        self._start = self.remember(live)
        return Cursor(self, self._start, live)

    def remember(self, counted: Counted) -> _State | None:
        """None for a state with no key. Nothing is known of such a state, and nothing is kept."""
        if (key := counted.live.state_key()) is None:
            return None
        if key not in self._states:
            state = self._states[key] = _State()
            if self._bytes < SNAPSHOT_BYTES:
                with suppress(EnvironmentFailure):  # replay still reaches it
                    state.snapshot = counted.live.snapshot()
                self._bytes += state.snapshot.size if state.snapshot else 0
        return self._states[key]

    def close(self) -> None:
        while self._states:
            if snapshot := self._states.popitem()[1].snapshot:
                snapshot.close()


class Cursor:
    """Follows known steps for free, and brings up a live environment at the first unknown one."""

    def __init__(self, memo: Memo, state: _State | None, live: Counted | None) -> None:
        self._memo = memo
        self._state = state
        self._live = live
        self._origin: Callable[[], Counted] = memo.player.start
        self._behind: list[Action] = []
        """What the live environment, or else the origin, must still run to be in this state."""
        if state and state.snapshot:
            self._origin = partial(memo.player.fork, state.snapshot)

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        before = self._state
        if before and (known := before.after.get((action.key, apart))):
            self._follow(action, known[1])
            return known[0]
        live = self._caught_up()
        seen = live.step(action, apart=apart)
        self._state = self._memo.remember(live)
        if before and self._state:
            before.after[action.key, apart] = seen, self._state
        return seen

    def judge(self) -> Verdict:
        if self._state is None:
            return self._caught_up().judge()
        if self._state.verdict is None:
            self._state.verdict = self._caught_up().judge()
        return self._state.verdict

    def take(self) -> Counted:
        """The live environment in this state. The memo learns nothing more from it."""
        live, self._live = self._caught_up(), None
        return live

    def close(self) -> None:
        if self._live:
            self._live.close()
            self._live = None

    def _follow(self, action: Action, state: _State) -> None:
        if state is self._state:
            return
        self._state = state
        if state.snapshot:
            self.close()
            self._origin = partial(self._memo.player.fork, state.snapshot)
            self._behind.clear()
        else:
            self._behind.append(action)

    def _caught_up(self) -> Counted:
        live = self._live = self._live or self._origin()
        for action in self._behind:
            live.step(action)
        self._behind.clear()
        return live
