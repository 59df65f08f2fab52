"""Tools that write a file or replace text in it, under the names that agents give them."""

from collections.abc import Mapping
from typing import Any

from spanmend.cases.actions import Action, FileEdit, Patch
from spanmend.importers.harnesses.toolbox import LoggedCall, positive

_WRITES = ("write", "write_file", "writefile", "write_to_file", "create_file")
_REPLACES = ("edit", "edit_file", "replace", "str_replace", "search_replace")


def file_action(name: str, given: Mapping[str, Any]) -> Action | None:
    """Gives None for another tool, or for other arguments. Raises ValidationError."""
    tool, call = name.lower(), LoggedCall(name, dict(given))
    path = call.text("file_path", "filePath", "path", "absolute_path")
    if tool == "apply_patch" and (patch := call.text("input", "patch", "patchText")):
        return Patch(text=patch)
    content = call.text("content", "contents", "file_text", "fileText")
    if tool in _WRITES and path and content is not None and given.get("mode") != "append":
        return FileEdit(path=path, new=content)
    old = call.text("old_string", "oldString", "old_str", "oldText")
    new = call.text("new_string", "newString", "new_str", "newText")
    if tool in _REPLACES and path and old is not None and new is not None:
        every = any(
            given.get(name) is True for name in ("replace_all", "replaceAll", "allow_multiple")
        )
        every |= positive(given.get("expected_replacements")) > 1
        return FileEdit(path=path, old=old, new=new, every=every)
    return None


def edit_between(path: str, before: str, after: str) -> FileEdit:
    """Gives the edit that turns one text of a file into the other.

    It replaces the lines that differ, with enough of their neighbours to be found only once. So
    it still fits when a search leaves out an earlier edit of another part of the file.
    """
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    more = 1
    while True:
        found = "".join(old[head : len(old) - tail])
        if (found and before.find(found) == before.rfind(found)) or not (head or tail):
            return FileEdit(path=path, old=found, new="".join(new[head : len(new) - tail]))
        head, tail, more = max(head - more, 0), max(tail - more, 0), 2 * more


def _shared(one: list[str], other: list[str]) -> int:
    """Counts the lines with which both begin."""
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))
