"""Models compared on their shared tasks, by the kinds of their failures."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from spanmend.reports import statistics
from spanmend.reports.tables import Table, format_cell
from spanmend.reports.verdicts import CaseVerdict, RunVerdicts, one_line, tally
from spanmend.text import count, name_some

ANY_FAILURE = "any_failure"
_LONGEST_TASK_NAME = 60


@dataclass(frozen=True)
class Column:
    """The cases of one model in one run."""

    name: str
    source: RunVerdicts
    cases: list[CaseVerdict]

    def judged_by_task(self) -> dict[str, list[CaseVerdict]]:
        tasks = defaultdict(list)
        for case in self.cases:
            if case.failed is not None:
                tasks[case.task].append(case)
        return dict(tasks)


class Estimate(NamedTuple):
    """How many of a column's cases are of one kind. The first column has no test."""

    kind: str
    model: str
    numerator: int
    denominator: int
    share: float
    share_wilson_low: float
    share_wilson_high: float
    tasks: int
    against: str | None = None
    tasks_higher: int | None = None
    """On how many tasks this column's share is above the first column's."""
    tasks_lower: int | None = None
    p_exact: float | None = None
    p_holm: float | None = None


class LeftOut(NamedTuple):
    model: str
    case_id: str
    task: str
    reason: str


@dataclass(frozen=True)
class Comparison:
    columns: list[Column]
    shared: list[str]
    """The tasks of which every column has a judged case."""
    rows: dict[str, list[Estimate]]
    """For each kind, an estimate for each column. It is empty if no task is shared."""
    cautions: list[str]

    def table(self) -> Table:
        headings = ["kind"]
        for index, column in enumerate(self.columns):
            headings += [column.name, "Wilson 95%", *(("p", "Holm p") if index else ())]
        rows: list[list[object]] = [
            [format_cell("kind", kind), *(cell for each in estimates for cell in _cells(each))]
            for kind, estimates in self.rows.items()
        ]
        return Table(headings, rows)

    def caption(self) -> str:
        return (
            f"Cases of each kind on {count(len(self.shared), 'shared task')}. Each p is from an "
            f"exact paired test against {self.columns[0].name}, with a task as the unit. Holm's "
            f"correction is for {count(len(self.rows), 'row')}."
        )

    def left_out(self) -> list[LeftOut]:
        shared = {*self.shared}
        return [
            LeftOut(column.name, case.id, case.task, reason)
            for column in self.columns
            for case in column.cases
            if case.failed is None or case.task not in shared
            for reason in [case.ended if case.failed is None else "task not shared"]
        ]

    def unshared(self) -> list[str]:
        tasks = {case.task for column in self.columns for case in column.cases}
        return [one_line(task, _LONGEST_TASK_NAME) for task in sorted(tasks - {*self.shared})]

    def notes(self) -> list[str]:
        """Say what was left out, and what else a reader of the table must know."""
        notes = []
        for column in self.columns:
            if not column.source.finished:
                notes.append(f"The run of {column.name} has not finished.")
            if unjudged := [case for case in column.cases if case.failed is None]:
                number = count(len(unjudged), "case")
                notes.append(
                    f"Left out as not judged: {number} of {column.name} ({tally(unjudged)})."
                )
        if unshared := self.unshared():
            number = count(len(unshared), "task")
            notes.append(f"Left out as not shared: {number} ({name_some(unshared)}).")
        return [*(notes or ["No case and no task was left out."]), *self.cautions]


def columns_of(runs: Sequence[RunVerdicts]) -> list[Column]:
    """Give each model of each run a column, under the first of its names that no other has."""
    parts, choices = [], []
    for run in runs:
        models = sorted({case.model or "" for case in run.cases}) or [""]
        for model in models:
            parts.append((run, [case for case in run.cases if (case.model or "") == model]))
            places = [run.name, str(run.run.path), f"{run.name} {len(parts)}"]
            if model and len(models) > 1:
                places = [f"{model} ({place})" for place in places]
            choices.append([one_line(name) for name in (model, *places) if name])
    while clashing := _clashing(choices):
        for names in clashing:
            del names[0]
    return [Column(names[0], *part) for names, part in zip(choices, parts, strict=True)]


def compare(columns: Sequence[Column]) -> Comparison:
    """Count each kind in each column, and test every later column against the first."""
    judged = [column.judged_by_task() for column in columns]
    if not (shared := sorted({*judged[0]}.intersection(*judged))):
        return Comparison([*columns], [], {}, [])
    trials = [[tasks[task] for task in shared] for tasks in judged]
    found = Counter(case.kind for each in trials for task in each for case in task if case.kind)
    kinds = [ANY_FAILURE, *sorted(found, key=lambda kind: (-found[kind], kind))]
    cautions = [*_cautions(trials)]
    estimates = [[_estimate(kind, columns[0].name, trials[0]) for kind in kinds]]
    for column, own in zip(columns[1:], trials[1:], strict=True):
        tested = []
        for kind in kinds:
            pairs = zip(_shares(kind, own), _shares(kind, trials[0]), strict=True)
            differences = [share - first for share, first in pairs]
            try:
                p = statistics.sign_flip(differences)
            except statistics.TooManySums:
                p = None
                cautions.append(
                    f"The numbers of trials vary too much to compute an exact p for {kind} in "
                    f"{column.name}."
                )
            tested.append(
                _estimate(kind, column.name, own)._replace(
                    against=columns[0].name,
                    tasks_higher=sum(each > 0 for each in differences),
                    tasks_lower=sum(each < 0 for each in differences),
                    p_exact=p,
                )
            )
        corrected = statistics.holm([each.p_exact for each in tested])
        estimates.append([e._replace(p_holm=p) for e, p in zip(tested, corrected, strict=True)])
    rows = {row[0].kind: [*row] for row in zip(*estimates, strict=True)}
    return Comparison([*columns], shared, rows, cautions)


_Trials = list[list[CaseVerdict]]
"""A column's judged cases, for each shared task."""


def _number_of(kind: str, cases: list[CaseVerdict]) -> int:
    return sum(bool(case.failed) if kind == ANY_FAILURE else case.kind == kind for case in cases)


def _shares(kind: str, trials: _Trials) -> list[Fraction]:
    return [Fraction(_number_of(kind, cases), len(cases)) for cases in trials]


def _estimate(kind: str, model: str, trials: _Trials) -> Estimate:
    top, bottom = sum(_number_of(kind, cases) for cases in trials), sum(map(len, trials))
    interval = statistics.wilson(top, bottom)
    assert interval  # a shared task has a case
    return Estimate(kind, model, top, bottom, top / bottom, *interval, len(trials))


def _cautions(trials: list[_Trials]) -> Iterator[str]:
    numbers = [{*map(len, task)} for task in zip(*trials, strict=True)]
    if max(map(max, numbers)) > 1:
        yield "The Wilson intervals take a task's trials as independent, so they may be too narrow."
    if uneven := sum(len(each) > 1 for each in numbers):
        yield (
            f"On {count(uneven, 'task')} the models have different numbers of judged trials. "
            "The test assumes equal numbers, so its p may be too small."
        )


def _clashing(choices: list[list[str]]) -> list[list[str]]:
    uses = Counter(names[0] for names in choices)
    return [names for names in choices if uses[names[0]] > 1 and len(names) > 1]


def _cells(estimate: Estimate) -> list[str]:
    shares = (estimate.share, estimate.share_wilson_low, estimate.share_wilson_high)
    share, low, high = (format_cell("share", each) for each in shares)
    tests = (estimate.p_exact, estimate.p_holm) if estimate.against else ()
    return [
        f"{estimate.numerator}/{estimate.denominator} ({share})",
        f"[{low}, {high}]",
        *(format_cell("p_exact", p) for p in tests),
    ]
