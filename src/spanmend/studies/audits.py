"""Three audits of minimal spans: are they tight, is greed as good, must they be in one piece?"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from spanmend.execution.replacement import SpanReplacement
from spanmend.proposers.protocol import Span
from spanmend.records.measures import Change, Measures
from spanmend.studies.trials import Trials, Unsettled
from spanmend.studies.units import compare_units, spans_in_order


def measure(trials: Trials, lengths: range, case_id: str) -> Measures:
    units, steps = compare_units(trials, lengths, case_id), trials.steps
    neighbours: dict[Change, bool] = {}
    greedy = shortest = separate = separate_edits_do = None
    with suppress(Unsettled):
        if (mrs := units["mrs"]).start is not None and mrs.replaced is not None:
            for change, span in _neighbours(Span(mrs.start, mrs.replaced), lengths.start, steps):
                neighbours[change] = trials.first_repair([span]) is not None
        greedy = _shrink_greedily(trials, lengths.start)
        shortest = trials.first_repair(spans_in_order(range(lengths.start, steps + 1), steps))
        if shortest and shortest.span.length:
            separate = _separate_edits(trials, shortest.span, lengths)
            separate_edits_do = separate is not None
    return Measures(
        units=units,
        neighbours=neighbours,
        shortest_length=shortest.span.length if shortest else None,
        greedy_length=greedy,
        separate_edits_do=separate_edits_do,
        separate_length=separate,
        attempts=trials.runner.attempts,
    )


def _neighbours(span: Span, least: int, steps: int) -> Iterator[tuple[Change, Span]]:
    start, length = span.start, span.length
    changed: dict[Change, Span] = {
        "shift_left": Span(start - 1, length),
        "shift_right": Span(start + 1, length),
        "cut_first": Span(start + 1, length - 1),
        "cut_last": Span(start, length - 1),
    }
    for change, each in changed.items():
        if each.start >= 1 and each.length >= least and each.start + each.length <= steps + 1:
            yield change, each


def _shrink_greedily(trials: Trials, least: int) -> int | None:
    """From the whole run, drop the first step, or else the last, while a repair is left."""
    found = trials.first_repair([Span(1, trials.steps)])
    while found and (length := found.span.length) > least:
        start = found.span.start
        smaller = trials.first_repair([Span(start + 1, length - 1), Span(start, length - 1)])
        if smaller is None:
            break
        found = smaller
    return found.span.length if found else None


def _separate_edits(trials: Trials, span: Span, lengths: range) -> int | None:
    """The fewest steps that two edits replace, one at each end of the span, with a step kept
    between them. Other sets of edits are not tried, so this can only undercount."""
    space = [(), *trials.candidates.offered(Span(1, 0))]
    for total in range(2 * lengths.start, min(span.length, lengths.stop)):
        for head in range(lengths.start, total - lengths.start + 1):
            tail = Span(span.start + span.length - (total - head), total - head)
            seconds = [SpanReplacement(tail, actions, "reference") for actions in space]
            for both in product(trials.candidates.at(Span(span.start, head)), seconds):
                if trials.passes(both) and trials.runner.replay(both).passed:
                    return total
    return None
