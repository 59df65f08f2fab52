"""The span search.

Shortest span first, then earliest start, then shortest replacement. Success is not monotone in the
span, so nothing is skipped: a length is given up only when every start has failed with every
replacement.
"""

from dataclasses import dataclass

from spanmend.activity import counting
from spanmend.errors import OutOfBudget
from spanmend.execution.protocol import Runner
from spanmend.execution.replacement import SpanReplacement
from spanmend.proposers.protocol import Span
from spanmend.search.candidates import Candidates


@dataclass(frozen=True)
class Searched:
    """What a search found. No winner is confirmed yet."""

    winners: tuple[SpanReplacement, ...] = ()
    """The best candidate at each start that works at the winning length, earliest first."""
    spans_exhausted: int = 0
    candidates_exhausted: int = 0
    """Both count the lengths that were given up: those below the winning one, or else all."""
    stopped: str | None = None
    """The cap that cut it short."""


def spans_of(length: int, steps: int) -> list[Span]:
    """List every span of this length in a run of so many steps, earliest first."""
    return [Span(start, length) for start in range(1, steps - length + 2)]


def search_spans(runner: Runner, candidates: Candidates, lengths: range) -> Searched:
    winners: list[SpanReplacement] = []
    stopped = None
    spans_exhausted = candidates_exhausted = 0
    steps = len(runner.actions)
    try:
        for length in range(lengths.start, min(lengths.stop, steps + 1)):
            offered = 0
            spans = spans_of(length, steps)
            with counting(f"searching spans of length {length}, span", spans) as counted:
                for span in counted:
                    offered += len(choices := candidates.at(span))
                    for candidate in choices:
                        if runner.attempt((candidate,)).passed:
                            winners.append(candidate)
                            break
            if winners:
                break
            spans_exhausted += len(spans)
            candidates_exhausted += offered
    except OutOfBudget as cap:
        stopped = str(cap)
    if not stopped and not runner.failures_hold():
        return search_spans(runner, candidates, lengths)  # now without snapshots
    return Searched(tuple(winners), spans_exhausted, candidates_exhausted, stopped)
