"""What a case's attempts showed, span by span. Only a trusted verdict is called a failure."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from spanmend.records.result import Result
from spanmend.records.search import Attempt

_MOST_LENGTHS = 40


class Mark(StrEnum):
    """A span has the first of these that any of its attempts has. report.js has their words."""

    REPAIR = "r"
    PASSED = "p"
    UNJUDGED = "u"
    FAILED = "f"
    DISTRUSTED = "d"
    UNTRIED = "n"


_RANK = {mark: rank for rank, mark in enumerate(Mark)}


class Strip(NamedTuple):
    """A mark for each step or start, from `first` on."""

    first: int
    marks: str


def mark_attempts(attempts: Sequence[Attempt], result: Result) -> list[Mark]:
    if result.ended == "flaky_check":
        return [Mark.DISTRUSTED] * len(attempts)
    # Snapshots are only ever turned off when they have misled.
    misled = result.snapshots_misled or not all(each.snapshots for each in attempts)
    verdicts = {True: Mark.PASSED, False: Mark.FAILED, None: Mark.UNJUDGED}
    return [
        Mark.DISTRUSTED if misled and each.snapshots else verdicts[each.passed] for each in attempts
    ]


def span_map(
    attempts: Sequence[Attempt], result: Result, steps: int, starts: range
) -> list[tuple[int, Strip]]:
    """By length. A regenerated suffix marks no span, so it has no map."""
    spans: dict[tuple[int, int], Mark] = {}
    for attempt, mark in zip(attempts, mark_attempts(attempts, result), strict=True):
        if attempt.purpose != "regenerate":
            span = attempt.start, attempt.length
            spans[span] = min(mark, spans.get(span, mark), key=_RANK.__getitem__)
    if not (spans or result.search):
        return []
    lengths = {length for _, length in spans}
    if search := result.search:
        lengths.update(range(search.min_span_length, min(search.max_span_length, steps) + 1))
    shown = set(sorted(lengths)[:_MOST_LENGTHS])
    if repair := result.repair:
        spans[repair.start, repair.length] = Mark.REPAIR
        shown.add(repair.length)

    def row(length: int) -> Strip:
        possible = range(starts.start, min(starts.stop, steps - length + 2))
        return Strip(starts.start, "".join(spans.get((s, length), Mark.UNTRIED) for s in possible))

    return [(length, row(length)) for length in sorted(shown)]
