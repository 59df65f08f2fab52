"""What only report.html has: its style and script, and each case's entry."""

import base64
import hashlib
import json
from importlib.resources import files
from typing import Any, NamedTuple

from markupsafe import Markup

from spanmend.records.case_folder import CaseFolder
from spanmend.reports.case_detail import Room, detail_case
from spanmend.reports.case_view import read_case, view_loaded
from spanmend.text import clip, printable

_A_LINE = 2000
_MOST_DIFF_LINES = 400


class Asset(NamedTuple):
    source: Markup
    digest: str
    """As a Content-Security-Policy names it."""


class Entry(NamedTuple):
    listed: dict[str, Any]
    """What the list shows, searches, sorts and filters. Its text can be read with scripts off."""
    detail: dict[str, Any]
    """Parsed only when the case is opened."""


def asset(name: str) -> Asset:
    source = files("spanmend.reports").joinpath("templates", name).read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
    return Asset(Markup(source), f"sha256-{digest}")


def entry_of(folder: CaseFolder, room: Room) -> Entry:
    case, result = read_case(folder)
    view, repair = view_loaded(folder, case, result), result.repair if result else None
    diff = [_shortened(line) for line in view.diff[:_MOST_DIFF_LINES]]
    if more := len(view.diff) - len(diff):
        diff.append(f"       [{more} more lines]")
    listed = {
        "folder": folder.path.name,
        "id": view.id,
        "ended": view.ended,
        "finding": _shortened(view.finding),
        "task": clip(case.task or "", room.each_of(6)),
        "diff": diff,
        "steps": len(case.steps),
        "executed": result and result.steps_executed,
        "kind": result
        and (
            result.explanation.kind
            if result.explanation and view.explanation
            else result.finding_kind
        ),
        "certificate": repair and repair.certificate,
        # A regenerated suffix marks no span.
        "length": repair.length if repair and repair.certificate != "recovered" else None,
    }
    return Entry(_printable(listed), _printable(detail_case(folder, case, result, view, room)))


def script_data(value: object) -> Markup:
    """With no `<`, nothing in it can end its element or open a comment."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return Markup(text.replace("<", "\\u003c"))


def _shortened(line: str) -> str:
    rest = len(line) - _A_LINE
    return f"{line[:_A_LINE]} [{rest} characters left out]" if rest > 0 else line


def _printable(value: Any) -> Any:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, list | tuple):
        return [_printable(each) for each in value]
    if isinstance(value, dict):
        return {name: _printable(each) for name, each in value.items()}
    return value
