"""A repair as a reader sees it: a diff of the span against its replacement."""

from collections.abc import Iterable
from sys import maxsize

from spanmend.cases.actions import Action, FileEdit
from spanmend.cases.case import Case
from spanmend.proposers.protocol import Span
from spanmend.records.search import Repair
from spanmend.reports.diffs import NO_LINE_END, Line, abridged, compared
from spanmend.reports.step_view import as_diff, in_one_order
from spanmend.sessions.edits import edits_of

MARGIN = 7
"""The columns that hold a line's sign and its step."""
_STEPS_AROUND, _LINES_SHOWN, _WIDTH = 2, 20, 400


def diff_of_repair(case: Case, repair: Repair) -> list[str]:
    workdir = getattr(case.environment, "workdir", None)

    def lines(actions: Iterable[tuple[str, Action]]) -> list[Line]:
        return [
            Line(" ", text, None if index else label)
            for label, action in actions
            for index, text in enumerate(_shown(action, workdir).rstrip("\n").split("\n"))
        ]

    numbered = tuple((str(number), action) for number, action in enumerate(case.actions, 1))
    before, removed, after = Span(repair.start, repair.length).split(numbered)
    changed = compared(lines(removed), lines(("", action) for action in repair.replacement))
    whole = [*lines(before[-_STEPS_AROUND:]), *changed, *lines(after[:_STEPS_AROUND])]
    # A file that is written anew is mostly as some step wrote it.
    recorded = {line.text for line in lines((*before, *after))}
    return [
        f"{line.sign}{line.label or '':>4}  {line.text}"
        for line in abridged(whole, most=_LINES_SHOWN, width=_WIDTH, familiar=recorded)
    ]


def _shown(action: Action, workdir: str | None) -> str:
    """An edit is given whole, since any of its lines may be the one that differs."""
    if any(edit.old for edit in edits_of(action)):
        return "edit" + "\n".join(as_diff(action, workdir, most=maxsize, width=maxsize))
    is_cut_short = isinstance(action, FileEdit) and not action.new.endswith("\n")
    return in_one_order(action) + NO_LINE_END * is_cut_short
