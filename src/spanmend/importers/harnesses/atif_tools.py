"""The tools of the other agents that write ATIF: OpenHands, mini-swe-agent, Gemini CLI and more."""

import re

from spanmend.cases.actions import Action, FileEdit, Patch
from spanmend.importers.harnesses.editor import EDITOR_TOOLS, record_editor_call
from spanmend.importers.harnesses.mini_messages import SUBMITS
from spanmend.importers.harnesses.toolbox import (
    LoggedCall,
    LoggedResult,
    Pairs,
    ToolRecording,
    fields_of,
    is_harmless,
    positive,
)

_SHELL = re.compile(
    r"bash(?:_command)?|(?:developer__)?shell|terminal|exec(?:ute)?(?:_bash|_command)?"
    r"|run_(?:shell_command|command|terminal_cmd)",
    re.IGNORECASE,
)
_WRITES = ("write", "write_file", "writefile", "write_to_file", "create_file")
_REPLACES = ("edit", "edit_file", "replace", "str_replace", "search_replace")
_FAILED = re.compile(
    r"\s*(?:OBSERVATION:\s*)?(?:\[An error|error\b|failed\b|invalid\b|could not\b|<tool_use_error>"
    r"|no replacement was|parameter `)",
    re.IGNORECASE,
)
_REFUSED = re.compile(
    r"\s*(?:ERROR: (?:Cannot execute multiple|No previous running)|Command rejected"
    r"|Command was cancelled by user before)"
)
_NOT_EXECUTED = re.compile(r"is NOT executed\. The previous command|action was not executed")
_TIMED_OUT = re.compile(
    r"timed out and has been killed|timed out after \d|cancelled because it exceeded the timeout"
)
_EXIT_CODE = re.compile(
    r"^(?:\[(?:The c|C)ommand (?:finished|completed) with exit code|Exit Code:) (-?\d{1,3})\.?\]?$",
    re.MULTILINE,
)
_RETURNCODE = re.compile(r"(?:<exception>.*\s*)?<returncode>(-?\d{1,3})</returncode>\s*")


def record_common_calls(recording: ToolRecording, pairs: Pairs) -> None:
    for call, result in pairs:
        recording.said_instead(call.said)
        command = call.text("command", "cmd") if _SHELL.fullmatch(call.tool) else None
        if command and SUBMITS.search(command):
            # The run ends on it, before any result is written.
            result = result or LoggedResult(None)
        with recording.or_left_out(call.tool):
            if is_harmless(call.tool) or command == "":
                recording.leave_out(call.tool, "changes nothing")
            elif result is None:
                recording.leave_out(call.tool, "has no result")
            elif command:
                _command(recording, command, call, result.text or "")
            else:
                _file_tool(
                    recording, call, result.is_error or bool(_FAILED.match(result.text or ""))
                )


def _command(recording: ToolRecording, command: str, call: LoggedCall, text: str) -> None:
    exit_code, output = _ending(text)
    if str(call.arguments.get("is_input")).lower() == "true" or re.fullmatch("C-[cdz]", command):
        recording.leave_out(call.tool, "cannot be replayed")
    elif exit_code is None and (_REFUSED.match(text) or _NOT_EXECUTED.search(text)):
        recording.leave_out(call.tool, "did not run")
    else:
        limit = positive(call.arguments.get("timeout"))
        recording.command(
            command,
            exit_code,
            output,
            folder=call.text("dir_path", "directory", "workdir", "cwd"),
            # Some tools count in seconds, and some in milliseconds.
            limit=limit / 1000 if limit >= 5000 else limit,
            timed_out=exit_code is None and bool(_TIMED_OUT.search(text)),
            background=call.arguments.get("is_background") is True,
        )


def _ending(text: str) -> tuple[int | None, str | None]:
    """Only mini-swe-agent shows an output as it was. A code of -1 stands for none."""
    code, output = None, None
    if "returncode" in (fields := fields_of(text)):
        code, output = fields["returncode"], fields.get("output")
    elif stated := _RETURNCODE.match(text):
        code, rest = int(stated[1]), text[stated.end() :].rstrip()
        if rest.startswith("<output>\n") and rest.endswith("</output>"):
            output = rest.removeprefix("<output>\n").removesuffix("</output>")
    elif codes := _EXIT_CODE.findall(text):
        code = int(codes[-1])
    if type(code) is not int or code < 0:
        return None, None
    return code, output if isinstance(output, str) else None


def _file_tool(recording: ToolRecording, call: LoggedCall, failed: bool) -> None:
    if call.tool in (*EDITOR_TOOLS, "file_editor"):
        record_editor_call(recording, call.tool, call.arguments, failed=failed)
    elif not (action := _file_action(call)):
        recording.leave_out(call.tool, "cannot be replayed")
    elif failed:
        recording.leave_out(call.tool, "did not run")
    else:
        recording.ran(action, exit_code=0)


def _file_action(call: LoggedCall) -> Action | None:
    tool, given = call.tool.lower(), call.arguments
    path = call.text("file_path", "filePath", "path", "absolute_path")
    if tool == "apply_patch" and (patch := call.text("input", "patch", "patchText")):
        return Patch(text=patch)
    content = call.text("content", "contents", "file_text")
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
