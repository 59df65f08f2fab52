"""Anthropic's text editor tool, which many harnesses copy."""

import re
from collections.abc import Mapping
from typing import Any

from spanmend.cases.actions import Action, FileEdit, LineEdit
from spanmend.importers.harnesses.file_tools import edit_between
from spanmend.importers.recording import Recording

EDITOR_TOOLS = frozenset({"str_replace_editor", "str_replace_based_edit_tool", "text_editor"})
FAILURE = re.compile(
    r"\s*(?:OBSERVATION:\s*)?(?:\[An error|error\b|failed\b|invalid\b|could not\b|<tool_use_error>"
    r"|no replacement was|parameter `|ran into |no edit history|unrecognized command"
    r"|file validation failed|file already exists|the path .* (?:does not exist|is not an abs))",
    re.IGNORECASE,
)
"""How a file tool's result begins when it failed, for logs that have no flag for that."""


def record_editor_call(
    recording: Recording,
    tool: str,
    arguments: Mapping[str, Any],
    *,
    failed: bool,
    before: str | None = None,
    after: str | None = None,
) -> None:
    """`arguments` are as the model gave them, and need not be valid.

    `before` and `after` are the file's whole text, where the log has it. They tell what was really
    done: editors also match text without the white space around it, and expand tabs.
    """
    if arguments.get("command") == "view":
        recording.leave_out(tool, "changes nothing")
        return
    if failed:
        recording.leave_out(tool, "did not run")
        return
    action = _action(arguments, [step.action for step in recording.steps[-2:]])
    if before is not None and after is not None and _applied(action, before) != after:
        path = arguments.get("path")
        is_text = isinstance(path, str) and path and "\0" not in path + before + after
        action = edit_between(str(path), before, after) if is_text else None
    if action:
        recording.ran(action, exit_code=0, file_before=before, file_after=after)
    else:
        recording.leave_out(tool, "cannot be replayed")


def _applied(action: Action | None, text: str) -> str | None:
    """Gives what a replay of the edit makes of the text, or None if that is not certain."""
    if isinstance(action, FileEdit) and not action.old:
        return action.new
    if isinstance(action, FileEdit) and text.count(action.old) == 1:
        return text.replace(action.old, action.new)
    if isinstance(action, LineEdit) and not action.count and text.count("\n") >= action.first - 1:
        below = text.split("\n", action.first - 1)[-1]
        return text.removesuffix(below) + action.new + below
    return None


def _action(arguments: Mapping[str, Any], latest: list[Action]) -> Action | None:
    given = {name: value for name, value in arguments.items() if value is not None}
    try:
        match given:
            case {"command": "create", "path": path, "file_text": text}:
                return FileEdit(path=path, new=text)
            case {"command": "str_replace", "path": path, "old_str": old} if old:
                return FileEdit(path=path, old=old, new=given.get("new_str", ""))
            case {"command": "insert", "path": path, "insert_line": line}:
                text = given["insert_text" if "insert_text" in given else "new_str"]
                return LineEdit(path=path, first=int(line) + 1, count=0, new=text + "\n")
            case {"command": "undo_edit", "path": path} if latest:
                # After any other step the file may differ, and a second undo is no redo.
                undo = _inverse(latest[-1])
                undone = len(latest) > 1 and latest[-1] == _inverse(latest[0])
                return undo if undo and undo.path == path and not undone else None
    except (KeyError, ValueError, TypeError, OverflowError):  # the arguments make no edit
        pass
    return None


def _inverse(action: Action) -> FileEdit | LineEdit | None:
    if isinstance(action, FileEdit) and action.old and action.new and not action.every:
        return FileEdit(path=action.path, old=action.new, new=action.old)
    if isinstance(action, LineEdit) and not action.count:
        return LineEdit(path=action.path, first=action.first, count=action.new.count("\n"), new="")
    return None
