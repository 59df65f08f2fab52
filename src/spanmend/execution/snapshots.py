"""The snapshots of one case, within a cap on their size."""

from collections.abc import Hashable
from contextlib import suppress

from spanmend.environments.protocol import Live, Snapshot
from spanmend.errors import EnvironmentFailure

ROOM = 2 * 1024**3


class Snapshots:
    """Most states are only passed through, so those never forked are evicted first."""

    def __init__(self, room: float) -> None:
        self._cap = self._room = room
        self._unused: dict[Hashable, Snapshot] = {}
        self._used: dict[Hashable, Snapshot] = {}
        """The least recently used comes first."""
        self._evicted: set[Hashable] = set()

    def __contains__(self, state: Hashable) -> bool:
        return state in self._used or state in self._unused

    def was_evicted(self, state: Hashable) -> bool:
        return state in self._evicted

    def use(self, state: Hashable) -> Snapshot:
        self._used[state] = (self._used if state in self._used else self._unused).pop(state)
        return self._used[state]

    def take(self, state: Hashable, live: Live) -> None:
        """`live` has just given the state's key. Replay still reaches a state that gets none."""
        self._evicted.discard(state)
        with suppress(EnvironmentFailure):
            if snapshot := live.snapshot():
                self._keep(state, snapshot)

    def close(self) -> None:
        for held in (self._unused, self._used):
            while held:
                held.popitem()[1].close()

    def _keep(self, state: Hashable, snapshot: Snapshot) -> None:
        # The one used last stays, since the live environment may be a fork of it.
        while self._room < snapshot.size <= self._cap and (self._unused or len(self._used) > 1):
            held = self._unused or self._used
            self._evicted.add(oldest := next(iter(held)))
            self._room += held[oldest].size
            held.pop(oldest).close()
        if snapshot.size > self._room:
            snapshot.close()
            if snapshot.size <= self._cap:
                self._evicted.add(state)
        else:
            self._room -= snapshot.size
            self._unused[state] = snapshot
