"""The span search.

Shortest span first, then earliest start, then shortest replacement. Success is not monotone in the
span, so nothing is skipped: a length is given up only when every start has failed with every
replacement.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from spanmend.cases.actions import Actions
from spanmend.proposers.protocol import Span


@dataclass(frozen=True)
class Candidate:
    span: Span
    replacement: Actions
    proposer: str


class OutOfBudget(Exception):
    """Raised in place of an attempt or a request that a cap does not allow. It names the cap."""


@dataclass
class Searched:
    winners: list[Candidate] = field(default_factory=list)
    """The best candidate at each start that works at the winning length, earliest first."""
    spans_exhausted: int = 0
    candidates_exhausted: int = 0
    """Both count the lengths that were given up: those below the winning one, or else all."""
    stopped: str | None = None
    """The cap that cut it short."""


def search_spans(
    steps: int,
    lengths: range,
    candidates: Callable[[Span], Sequence[Candidate]],
    passes: Callable[[Candidate], bool],
) -> Searched:
    """`candidates` lists a span's replacements, shortest first."""
    searched = Searched()
    try:
        for length in range(lengths.start, min(lengths.stop, steps + 1)):
            spans = [Span(start, length) for start in range(1, steps - length + 2)]
            offered = 0
            for span in spans:
                offered += len(choices := candidates(span))
                if winner := next(filter(passes, choices), None):
                    searched.winners.append(winner)
            if searched.winners:
                break
            searched.spans_exhausted += len(spans)
            searched.candidates_exhausted += offered
    except OutOfBudget as cap:
        searched.stopped = str(cap)
    return searched
