"""A least set of changes as causes: whose each is, which steps wrote it, and what kind of run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from spanmend.cases.case import Step
from spanmend.cases.files import File
from spanmend.execution.history import History
from spanmend.explaining.blame import blame, renamed_to
from spanmend.explaining.blocks import indent, is_code
from spanmend.explaining.changes import Change, Changes, Mode, Region, by_path
from spanmend.explaining.lines import Lines, diff, lines_of, loosely, part
from spanmend.explaining.patches import CONTEXT
from spanmend.explaining.reading import seen_at
from spanmend.explaining.regions import file_of, kind_of
from spanmend.records.explanation import Edit, ExplanationKind, FileCause, FileChange

_DEFINES = re.compile(rb"\s*(?:(?:async|export|pub) )*(?:def|class|function|func|fn) (\w+)")


def causes_of(changes: Changes, history: History, steps: Sequence[Step]) -> tuple[FileCause, ...]:
    joined = (each for own in by_path(changes).values() for each in _joined(own, history))
    return tuple(_cause(change, history, steps) for change in joined)


def changed_by_the_agent(history: History, also: Sequence[str] = ()) -> list[str]:
    """List the files of the start state's workdir, and of `also`, that differ at the end."""
    return [
        path
        for path in sorted(history.versions)
        if history.workspace.role(path) not in ("cache", "internal")
        and (start := history.file(path, 0)) != (end := history.file(path, history.steps))
        and not any(each and each.is_folder for each in (start, end))
        and (path in also or (start and history.shown(path) != path))
    ]


def made_by_the_agent(history: History) -> list[str]:
    """List the new files that it left in the workdir."""
    inside = (path for path in sorted(history.versions) if history.shown(path) != path)
    work = (path for path in inside if history.workspace.role(path) in ("work", "test", "hook"))
    ends = ((path, history.file(path, history.steps)) for path in work)
    return [path for path, end in ends if end and not end.is_folder and not history.file(path, 0)]


def kind_of_missing_work(changes: Changes, history: History) -> ExplanationKind:
    """Say what the agent did in a run whose causes are all `missing`."""
    target = changes[0].target
    assert target
    if not (changed := changed_by_the_agent(history, [*target.files])):
        return "no_edit"

    def edits(path: str, file: File | None) -> set[object]:
        start, now = (lines_of(each, history.workspace) for each in (history.file(path, 0), file))
        if start is None or now is None:
            return {file}
        return {(old.start, old.stop, now[new.start : new.stop]) for old, new in diff(start, now)}

    shares_work = any(
        edits(path, history.file(path, history.steps)) & edits(path, file_of(target, path, history))
        for path in changed
    )
    holds_a_cause = any(change.path in changed for change in changes)
    return "incomplete" if shares_work or holds_a_cause else "wrong_place"


def _joined(changes: Sequence[Change], history: History) -> Iterator[Change]:
    """Join the regions of one file that follow each other with no line between, and are alike."""
    last = changes[0]
    for change in changes[1:]:
        if (
            isinstance(last, Region)
            and isinstance(change, Region)
            and (last.old.stop, last.target) == (change.at, change.target)
            and kind_of(last, history) == kind_of(change, history)
        ):
            last = replace(
                last, removed=last.removed + change.removed, added=last.added + change.added
            )
        else:
            yield last
            last = change
    yield last


def _cause(change: Change, history: History, steps: Sequence[Step]) -> FileCause:
    assert change.target
    kind, end = kind_of(change, history), history.file(change.path, history.steps)
    lines, how = lines_of(end, history.workspace) or (), _how(change, end is not None)
    at, above, below, within = 0, "", "", None
    if isinstance(change, Region):
        at, removed, added = change.at, _text(change.removed), _text(change.added)
        above = _text(lines[max(0, at - CONTEXT) : at])
        below = _text(lines[change.old.stop : change.old.stop + CONTEXT])
        within = _enclosing(lines[:at], change.removed + change.added)
    elif isinstance(change, Mode):
        assert end
        removed, added = (f"mode {mode & 0o7777:o}\n" for mode in (end.mode, change.mode))
    else:
        removed, added = _text(lines), _text(lines_of(change.file, history.workspace) or ())
    blamed, moved = (
        blame(change, history, agents=kind != "missing"),
        renamed_to(history, change.path),
    )
    return FileCause(
        kind=kind,
        target=change.target.kind,
        path=history.shown(change.path),
        line=at + 1,
        removed=removed,
        added=added,
        steps=blamed.steps,
        seen_at=None if how == "mode" else seen_at(steps, removed, above, below),
        change=how,
        above=above,
        below=below,
        within=within,
        first_written_by=blamed.first_written_by,
        nearest_edit=_nearest_edit(change, history) if kind == "missing" else None,
        renamed_to=moved and history.shown(moved),
    )


def _nearest_edit(change: Change, history: History) -> Edit | None:
    start, end = (
        lines_of(history.file(change.path, n), history.workspace) for n in (0, history.steps)
    )
    if not (isinstance(change, Region) and start and end and (edits := diff(start, end, loosely))):
        return None
    old, new = min(
        edits, key=lambda each: max(each.new.start - change.at, change.at - each.new.stop)
    )
    edit = replace(change, at=new.start, removed=part(end, new), added=part(start, old))
    return Edit(line=new.start + 1, steps=blame(edit, history, agents=True).steps)


def _how(change: Change, exists: bool) -> FileChange:
    if isinstance(change, Region | Mode):
        return "lines" if isinstance(change, Region) else "mode"
    return "delete" if change.file is None else "replace" if exists else "create"


def _text(lines: Lines) -> str:
    return b"".join(lines).decode(errors="replace")


def _enclosing(above: Lines, own: Lines) -> str | None:
    """Name the definitions that hold some lines, going by their indentation."""
    depth = min(map(indent, filter(is_code, own)), default=0)
    names: list[bytes] = []
    for line in filter(is_code, reversed(above)):
        if indent(line) < depth and not line.lstrip().startswith(b")"):
            depth = indent(line)
            names[:0] = found.groups() if (found := _DEFINES.match(line)) else ()
    return b".".join(names).decode() or None
