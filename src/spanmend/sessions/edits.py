"""Take a session's edits back, to learn what a file held before them."""

import re
from collections.abc import Iterable, Iterator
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


def undone(text: str | None, edits: Iterable[FileEdit]) -> str | None:
    """Give the text from before these edits of one file, or None if they do not tell it."""
    for edit in reversed([*edits]):
        if not (text and edit.old and edit.new in text) or (text.count(edit.new) > 1) > edit.every:
            return None
        text = text.replace(edit.new, edit.old)
    return text


def _edits_of_a_patch(verb: str, path: str, body: list[str]) -> Iterator[FileEdit]:
    text = "".join(f"{line or ' '}\n" for line in body)
    if verb != "Update" or text.startswith("*** Move to: "):
        yield FileEdit(path=path, new="".join(f"{line[1:]}\n" for line in body) * (verb == "Add"))
        return
    for hunk in filter(None, re.split(r"(?m)^(?:@@|\*\*\* End of File).*\n", text)):
        old, new = (re.sub(rf"(?m)^(?:{sign}.*\n|.)", "", hunk) for sign in (r"\+", "-"))
        yield FileEdit(path=path, old=old, new=new)
