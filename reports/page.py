"""What only report.html has: its style and script, and each case's entry."""

import base64
import hashlib
import json
from importlib.resources import files
from typing import Any, NamedTuple, get_args

from markupsafe import Markup

from spanmend.cases.case import Case
from spanmend.records.case_folder import CaseFolder
from spanmend.records.explanation import Explanation, ExplanationKind
from spanmend.records.result import Ending
from spanmend.records.search import Certificate, FindingKind
from spanmend.reports.case_detail import Room, detail_case
from spanmend.reports.case_view import read_case, view_loaded
from spanmend.reports.diffs import marked
from spanmend.reports.repair_view import MARGIN
from spanmend.text import clip, printable

_A_LINE, _A_WORD = 2000, 200
_MOST_DIFF_LINES = 400

NAMES = [
    name for kind in (Ending, ExplanationKind, FindingKind, Certificate) for name in get_args(kind)
]
"""A search for one of these finds the cases that have it, and not those that have its words."""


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
    view = view_loaded(folder, case, result)
    repair = result.repair if result else None
    diff = view.diff[:_MOST_DIFF_LINES]
    if more := len(view.diff) - len(diff):
        diff.append(f"{'':{MARGIN}}[{more} more lines]")
    listed = {
        "folder": folder.path.name,
        "id": view.id,
        "ended": view.ended,
        "finding": _shortened(view.finding),
        "task": clip(case.task or "", room.each_of(6)),
        "diff": marked(diff, MARGIN),
        "actions": _to_search(case, room),
        "steps": len(case.steps),
        "executed": result and result.steps_executed,
        **(_at_fault(result.explanation) if result and result.explanation else {}),
        "blames": result and result.finding_kind,
        "certificate": repair and repair.certificate,
        # A regenerated suffix marks no span.
        "length": repair.length if repair and repair.certificate != "recovered" else None,
    }
    return Entry(_printable(listed), _printable(detail_case(folder, case, result, view, room)))


def _at_fault(explanation: Explanation) -> dict[str, object]:
    """Give the values by which the list is filtered, as the views of the same names have them."""
    calls = explanation.call_causes
    return {
        "kind": explanation.kind,
        "tool": sorted({name for each in calls if (name := each.tool or each.verb)}),
        "argument": sorted({f"{e.tool}.{name}" for e in calls for name in e.argument_names}),
        "file": sorted({each.path for each in explanation.file_causes}),
    }


def _to_search(case: Case, room: Room) -> str:
    """Give the lines of every step's action once or, where there is no room, each of its words."""
    text = "\n".join(dict.fromkeys("\n".join(map(str, case.actions)).split("\n")))
    if len(text) <= room.characters:
        return text
    return "\n".join(dict.fromkeys(word[:_A_WORD] for word in text.split()))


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
