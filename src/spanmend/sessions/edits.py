"""Take a session's edits back, to learn what a file held before them."""

import difflib
import re
from collections.abc import Iterable
from contextlib import suppress

from spanmend.cases.actions import Action, FileEdit, FileEdits, Patch
from spanmend.environments.shell.apply_patch import files_in


def edits_of(action: Action) -> list[FileEdit]:
    """A file that a patch adds, moves or deletes counts as written whole."""
    if isinstance(action, Patch):
        with suppress(ValueError):
            return [edit for file in files_in(action.text) for edit in _edits_of_a_patch(*file)]
    if isinstance(action, FileEdits):
        return [*action.edits]
    return [action] if isinstance(action, FileEdit) else []


def edits_between(before: str, after: str) -> list[FileEdit]:
    """Give an edit for each place in which two texts differ."""
    lines = difflib.unified_diff(before.split("\n"), after.split("\n"), n=0, lineterm="")
    return edits_of_hunks("file", [*lines][2:])


def edits_of_hunks(path: str, lines: Iterable[str]) -> list[FileEdit]:
    text = "".join(f"{line or ' '}\n" for line in lines)
    hunks = filter(None, re.split(r"(?m)^(?:@@|\*\*\* End of File).*\n", text))
    sides = ([re.sub(rf"(?m)^(?:{sign}.*\n|.)", "", e) for sign in (r"\+", "-")] for e in hunks)
    return [FileEdit(path=path, old=old, new=new) for old, new in sides]


def undone(text: str | None, edits: Iterable[FileEdit]) -> str | None:
    """Give the text from before these edits of one file, or None if they do not tell it."""
    for edit in reversed([*edits]):
        if (
            not (text and edit.old and edit.new and edit.new in text)
            or (text.count(edit.new) > 1) > edit.every
        ):
            return None
        text = text.replace(edit.new, edit.old)
    return text


def _edits_of_a_patch(verb: str, path: str, body: list[str]) -> list[FileEdit]:
    if verb == "Update" and not "".join(body[:1]).startswith("*** Move to: "):
        return edits_of_hunks(path, body)
    return [FileEdit(path=path, new="".join(f"{line[1:]}\n" for line in body) * (verb == "Add"))]
