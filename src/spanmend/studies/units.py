"""Repair units: rules for which steps to replace, compared with the same replacements."""

import random
from collections.abc import Iterable, Iterator
from contextlib import suppress

from spanmend.proposers.protocol import Span
from spanmend.records.measures import Unit, UnitName
from spanmend.search.spans import spans_of
from spanmend.studies.trials import Trials, Unsettled


def spans_in_order(lengths: range, steps: int) -> Iterator[Span]:
    """List the spans in the search's order."""
    return (span for length in lengths for span in spans_of(length, steps))


def whole_suffixes(steps: int) -> Iterator[Span]:
    return (Span(start, steps - start + 1) for start in range(steps, 0, -1))


def compare_units(trials: Trials, lengths: range, case_id: str) -> dict[UnitName, Unit]:
    """The cheapest units are tried first, so that a budget settles as many as it can."""
    steps, width = trials.steps, min(lengths.stop - 1, trials.steps)
    units: dict[UnitName, Unit] = {
        "append_only": _unit(trials, [Span(steps + 1, 0)]),
        "full_restart": _unit(trials, [Span(1, steps)]),
        "last_step": _unit(trials, [Span(steps, 1)] if steps else []),
        "mrs": (mrs := _unit(trials, spans_in_order(lengths, steps))),
    }
    if mrs.recovered is None:
        units["widened"] = units["random_span"] = mrs
    else:
        units["widened"] = _unit(trials, _widened(mrs, steps))
        length = width if mrs.replaced is None else mrs.replaced
        start = random.Random(case_id).randint(1, steps - length + 1)
        units["random_span"] = _unit(trials, [Span(start, length)])
    return units | {
        "single_step": _unit(trials, spans_of(1, steps)),
        "fixed_window": _unit(trials, spans_of(width, steps)),
        "whole_suffix": _unit(trials, whole_suffixes(steps)),
    }


def _widened(mrs: Unit, steps: int) -> list[Span]:
    if mrs.start is None or mrs.replaced is None:
        return []
    first, last = max(1, mrs.start - 1), min(steps, mrs.start + mrs.replaced)
    return [Span(first, last - first + 1)]


def _unit(trials: Trials, spans: Iterable[Span]) -> Unit:
    with suppress(Unsettled):
        if (found := trials.first_repair(spans)) is None:
            return Unit(recovered=False)
        span, inserted = found.span, len(found.actions)
        return Unit(
            recovered=True,
            start=span.start,
            replaced=span.length,
            inserted=inserted,
            steps_executed=inserted + len(span.split(trials.runner.actions)[2]),
        )
    return Unit(recovered=None)
