"""A case in one picture: its tests by step, the steps that wrote, and those that are at fault."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from spanmend.explaining.wording import name_tests
from spanmend.records.explanation import WHOLE_CHECK, Explanation, State
from spanmend.records.result import Result
from spanmend.text import count, printable

LEGEND = {
    "B": "the step that broke it",
    "C": "wrote a cause",
    "M": "a missing call must come before this step",
    "w": "changed the state",
    "?": "no verdict",
    "F": "fails",
    "P": "passes",
    "f": "fails, by a guess",
    "p": "passes, by a guess",
}
"""Where steps must share a column, it gets the first of these that any of them has."""

_MOST_ROWS, _LABEL_COLUMNS, _STEP_COLUMNS = 8, 26, 60


class Stretch(NamedTuple):
    first: int
    last: int
    mark: str


class Row(NamedTuple):
    label: str
    stretches: list[Stretch]


class Picture(NamedTuple):
    steps: int
    """The columns are the start state, which is 0, and the state after each step."""
    rows: list[Row]


def picture_of(result: Result, steps: int) -> Picture | None:
    """None if neither an explanation nor a timeline was made."""
    found = result.explanation
    if not (steps and result.replay) or (
        result.passed_after is None and not (found and found.wrote + found.timeline + found.causes)
    ):
        return None
    rows = [*_tests(found, steps)] if found else []
    if not (found and found.failing == (WHOLE_CHECK,) and rows):
        rows.append(_row("the whole check" if rows else "the check", _check(result, steps)))
    if found:
        rows.append(_row("steps that wrote", dict.fromkeys(found.wrote, "w")))
        shut = {each.before: "M" for each in found.call_causes if each.before and found.least}
        wrote = {step: "C" for cause in found.causes for step in cause.steps}
        rows.append(_row("causes", shut | wrote))
    return Picture(steps, [row for row in rows if row.stretches])


def as_text(picture: Picture) -> str:
    """Draw it in at most 90 columns, with a legend."""
    each = -(-(picture.steps + 1) // _STEP_COLUMNS)
    firsts = range(0, picture.steps + 1, each)
    drawn = [(row.label, "".join(_mark(row, n, n + each) for n in firsts)) for row in picture.rows]
    axis = "".join(f"{first:<10}" for first in firsts[::10])
    rows = [(_on_a_line(label), marks) for label, marks in (("after step", axis), *drawn)]
    width = max(cell_len(label) for label, _ in rows)
    lines = [f"{set_cell_size(label, width)} {marks}".rstrip() for label, marks in rows]
    used = "".join(marks for _, marks in drawn)
    legend = [f"{mark} {words}" for mark, words in LEGEND.items() if mark in used]
    legend += [f"a column is {each} steps"] * (each > 1)
    return "\n".join(
        [*lines, "", *("; ".join(legend[n : n + 3]) for n in range(0, len(legend), 3))]
    )


def _tests(found: Explanation, steps: int) -> Iterator[Row]:
    """Tests that fared alike share a row, and those that a step broke come first."""
    broken_by = {test: each.step for each in found.broke for test in each.tests}
    passing = [frozenset(state.passing) for state in found.timeline]
    alike = defaultdict(list)
    for test in sorted(found.failing if passing else (), key=lambda test: test not in broken_by):
        alike[broken_by.get(test), tuple(test in each for each in passing)].append(test)
    for (step, passes), tests in [*alike.items()][:_MOST_ROWS]:
        marks = _by_step(found.timeline, passes, steps)
        yield _row(name_tests(tests), marks | ({step: "B"} if step else {}))
    if rest := sum(map(len, [*alike.values()][_MOST_ROWS:])):
        yield Row(f"{count(rest, 'more test')}, not drawn", [Stretch(steps, steps, "F")])


def _check(result: Result, steps: int) -> dict[int, str]:
    if (found := result.explanation) and found.timeline:
        return _by_step(found.timeline, [state.passed for state in found.timeline], steps)
    if result.passed_after is not None:
        marks = dict.fromkeys(range(steps + 1), "F") | dict.fromkeys(result.unjudged_after, "?")
        return marks | dict.fromkeys(result.passed_after, "P")
    assert result.replay
    return {steps: {True: "P", False: "F", None: "?"}[result.replay.check_passed]}


def _by_step(timeline: Sequence[State], passes: Iterable[bool], steps: int) -> dict[int, str]:
    marks: dict[int, str] = {}
    ends = [*(state.after for state in timeline[1:]), steps + 1]
    for state, end, passed in zip(timeline, ends, passes, strict=True):
        mark = {"judged": "FP", "guessed": "fp", "unjudged": "??"}[state.known][passed]
        marks |= dict.fromkeys(range(state.after, end), mark)
    return marks


def _row(label: str, marks: Mapping[int, str]) -> Row:
    """Neighbours with one verdict make one stretch. Any other mark stands for itself."""
    ordered = enumerate(sorted(marks))

    def stretch(place: tuple[int, int]) -> tuple[int, str]:
        index, step = place
        return (step if marks[step] in "BCMw" else step - index), marks[step]

    groups = ((mark, [step for _, step in group]) for (_, mark), group in groupby(ordered, stretch))
    return Row(label, [Stretch(steps[0], steps[-1], mark) for mark, steps in groups])


def _mark(row: Row, first: int, end: int) -> str:
    within = {each.mark for each in row.stretches if each.first < end and each.last >= first}
    return next((mark for mark in LEGEND if mark in within), " ")


def _on_a_line(label: str) -> str:
    label = " ".join(printable(label).split())
    return label if len(label) <= _LABEL_COLUMNS else f"{label[: _LABEL_COLUMNS - 3]}..."
