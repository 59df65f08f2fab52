"""Which of a search's failed attempts are replayed from the start, to audit the memo."""

import random

from spanmend.execution.replacement import SpanReplacement

_SHARE_OF_THE_SEARCH = 0.1


class FailedAttempts:
    """The attempts that failed through snapshots, and have not been offered for an audit yet."""

    def __init__(self) -> None:
        self.replay_seconds = 0.0
        """What one straight replay took, with its check."""
        self.search_cost = 0
        """The steps and checks that the attempts ran. Unlike seconds, that does not vary."""
        self._waiting: list[tuple[bool, SpanReplacement]] = []

    def add(self, change: SpanReplacement, *, checked: bool) -> None:
        """`checked` is false if the verdict came from the memo."""
        self._waiting.append((checked, change))

    def sample(self, steps: int, cheap: float) -> list[SpanReplacement]:
        """Give all if replaying them takes at most `cheap` seconds. Otherwise give as many as fit
        into a tenth of the search's cost, and at least one. Those that the memo answered go first.
        """
        waiting, self._waiting = self._waiting, []
        random.Random(0).shuffle(waiting)
        waiting.sort(key=lambda each: each[0])
        if len(waiting) * self.replay_seconds > cheap:
            del waiting[max(1, int(self.search_cost * _SHARE_OF_THE_SEARCH / (steps + 1))) :]
        self.search_cost = 0
        return [change for _, change in waiting]
