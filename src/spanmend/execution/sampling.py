"""Which of a search's failed attempts are replayed from the start, to audit the memo."""

import math
import random
import time
from collections.abc import Iterator

from spanmend.execution.replacement import SpanReplacement

_SHARE_OF_THE_SEARCH = 0.1


class FailedAttempts:
    """The attempts that failed through snapshots, and have not been offered for an audit yet."""

    def __init__(self) -> None:
        self.search_seconds = 0.0
        self.replay_seconds = 0.0
        """What one straight replay took, with its check."""
        self._waiting: list[tuple[bool, SpanReplacement]] = []

    def add(self, change: SpanReplacement, *, checked: bool) -> None:
        """`checked` is false if the verdict came from the memo."""
        self._waiting.append((checked, change))

    def sample(self, cheap: float) -> Iterator[SpanReplacement]:
        """Give all if replaying them takes at most `cheap` seconds. Otherwise give one, and more
        while they fit into a tenth of the search's time. Those that the memo answered go first."""
        waiting, self._waiting = self._waiting, []
        random.Random(0).shuffle(waiting)
        waiting.sort(key=lambda each: each[0])
        is_cheap = len(waiting) * self.replay_seconds <= cheap
        allowed = math.inf if is_cheap else self.search_seconds * _SHARE_OF_THE_SEARCH
        began, self.search_seconds = time.perf_counter(), 0
        for _, change in waiting:
            yield change
            if time.perf_counter() - began + self.replay_seconds > allowed:
                return
