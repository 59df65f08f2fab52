"""Undo one step's edits in the end state, wherever later steps have moved or reformatted them."""

from collections.abc import Iterator

from spanmend.execution.history import History
from spanmend.explaining.blocks import indent
from spanmend.explaining.changes import Changes, Region, Target, conflict
from spanmend.explaining.lines import Lines, diff, lines_of, loosely, part

_MOST_HUNKS = 20


def undoing_the_next_step(history: History, target: Target) -> Changes:
    """Give the regions that undo the step after an earlier state, as far as they can be found."""
    found: list[Region] = []
    for path in history.writes[target.step] if target.step < history.steps else ():
        if history.workspace.role(path) == "work":
            for region in _in_file(history, path, target):
                found += [] if any(conflict(region, each) for each in found) else [region]
    return (*found,)


def _in_file(history: History, path: str, target: Target) -> Iterator[Region]:
    files = (history.file(path, n) for n in (target.step, target.step + 1, history.steps))
    before, after, end = (lines_of(each, history.workspace) for each in files)
    if not (before and after and end):
        return
    loose = [*map(loosely, end)]
    for old, new in diff(before, after)[:_MOST_HUNKS]:
        sought = [*map(loosely, then := part(after, new))]
        places = (
            [n for n in range(len(end)) if loose[n : n + len(new)] == sought] if any(sought) else []
        )
        if len(places) == 1:
            now = end[places[0] : places[0] + len(new)]
            if (wanted := _refitted(part(before, old), then, now)) != now:
                yield Region(path, places[0], now, wanted, old.start, target=target)


def _refitted(lines: Lines, then: Lines, now: Lines) -> Lines:
    """Indent and end some lines as a formatter has done with those that took their place."""
    if then == now:
        return lines
    margins = {a[: indent(a)]: b[: indent(b)] for a, b in zip(then, now, strict=True) if a.strip()}
    ending = b"\r\n" if now[0].endswith(b"\r\n") else b"\n"
    margin = (
        margins.get(line[: indent(line)], line[: indent(line)]) * bool(line.strip())
        for line in lines
    )
    return tuple(each + line.strip() + ending for each, line in zip(margin, lines, strict=True))
