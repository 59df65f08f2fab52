"""Cursor CLI's tools. A result is an object with one field, whose name tells how the call ended."""

import re
from shlex import join
from typing import Any

from spanmend.cases.actions import Command, FileEdit
from spanmend.importers.harnesses.file_tools import edit_between, file_action
from spanmend.importers.harnesses.toolbox import (
    LoggedCall,
    Pairs,
    ToolRecording,
    fields_of,
    is_harmless,
    positive,
)
from spanmend.importers.recording import exit_code_of

_READS = ("semSearch", "readLints", "readTodos", "updateTodos", "await")
_WRITES = ("shell", "edit", "write", "delete")
_REFUSALS = re.compile(r"rejected|spawnError|\w*[pP]ermissionDenied|fileNotFound|notFile")


def record_cursor_calls(recording: ToolRecording, pairs: Pairs) -> None:
    for call, result in pairs:
        recording.said_instead(call.said)
        tool, ending = call.tool.removesuffix("ToolCall"), fields_of(result and result.text)
        with recording.or_left_out(call.tool):
            if is_harmless(tool) or tool in _READS:
                recording.leave_out(call.tool, "changes nothing")
            elif tool not in _WRITES:
                recording.leave_out(call.tool, "cannot be replayed")
            elif any(map(_REFUSALS.fullmatch, ending)) or (tool != "shell" and "error" in ending):
                recording.leave_out(call.tool, "did not run")
            elif not ending.keys() & {"success", "failure", "timeout"}:
                recording.leave_out(call.tool, "has no result")
            elif tool == "shell":
                _command(recording, call, ending)
            elif "success" in ending:
                _file_tool(recording, tool, call, fields_of(ending["success"]))
            else:
                recording.leave_out(call.tool, "cannot be replayed")


def _command(recording: ToolRecording, call: LoggedCall, ending: dict[str, Any]) -> None:
    seen = fields_of(ending.get("success") or ending.get("failure"))
    if (command := call.text("command")) is None or seen.get("aborted"):
        recording.leave_out(call.tool, "cannot be replayed")
        return
    recording.command(
        command,
        # A field that has its default may be left out.
        exit_code_of(seen.get("exitCode", 0 if "success" in ending else None)),
        folder=call.text("workingDirectory"),
        limit=positive(call.arguments.get("timeout")) / 1000,
        timed_out="timeout" in ending,
        background=True in (call.arguments.get("isBackground"), ending.get("isBackground")),
    )


def _file_tool(recording: ToolRecording, tool: str, call: LoggedCall, done: dict[str, Any]) -> None:
    """An edit's `streamContent` may be only a part of the file, so the result must tell it."""
    path = call.text("path") or ""
    before, after = done.get("beforeFullFileContent"), done.get("afterFullFileContent")
    if tool == "delete" and path:
        recording.ran(Command(text=join(["rm", "--", path])), exit_code=0)
    elif isinstance(after, str):
        is_edit = isinstance(before, str) and call.text("streamContent") != after
        edit = edit_between(path, str(before), after) if is_edit else FileEdit(path=path, new=after)
        recording.ran(edit, exit_code=0, file_before=before, file_after=after)
    elif action := file_action(tool, call.arguments):
        recording.ran(action, exit_code=0)
    else:
        recording.leave_out(call.tool, "cannot be replayed")
