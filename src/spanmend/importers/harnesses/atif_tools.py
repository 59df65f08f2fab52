"""The tools of agents that have no importer of their own, such as Gemini CLI and opencode."""

import re

from spanmend.importers.harnesses.editor import EDITOR_TOOLS, FAILURE, record_editor_call
from spanmend.importers.harnesses.file_tools import file_action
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
from spanmend.importers.recording import exit_code_of

NEW_SHELLS = "each command is taken to have had a new shell"

_SHELL = re.compile(
    r"bash(?:_command)?|(?:developer__)?shell|terminal|exec(?:ute)?(?:_bash|_command)?"
    r"|run_(?:shell_command|command|terminal_cmd)",
    re.IGNORECASE,
)
_REFUSED = re.compile(
    r"\s*(?:Command rejected|Command was cancelled by user before|The user doesn't want to)"
    r"|(?s:.*)action was not executed"
)
_ABORTED = re.compile(r"Tool execution (?:aborted|interrupted)|_metadata>\s*User aborted")
_TIMED_OUT = re.compile(
    r"timed out and has been killed|timed out after \d|cancelled because it exceeded the timeout"
    r"|terminated command after exceeding timeout"
)
_EXIT_CODE = re.compile(
    r"^(?:\[?(?:The c|C)ommand (?:finished|completed|exited|failed) with (?:exit )?code:?"
    r"|Exit [Cc]ode:) (-?\d{1,3})(?:\.0)?\.?\]?$",
    re.MULTILINE,
)
_RETURNCODE = re.compile(r"(?:<exception>.*\s*)?<returncode>([-\d.]{1,6})</returncode>\s*")


def command_of(call: LoggedCall) -> str | None:
    """Gives the command, if this is a call of a shell."""
    return call.text("command", "cmd") if _SHELL.fullmatch(call.tool) else None


def record_common_calls(
    recording: ToolRecording, pairs: Pairs, *, empty_means_failed: bool = False
) -> None:
    """Harbor drops the text of Gemini CLI's errors, so there `empty_means_failed`."""
    for call, result in pairs:
        recording.said_instead(call.said)
        if (command := command_of(call)) and SUBMITS.search(command):
            # The run ends on it, before any result is written.
            result = result or LoggedResult(None)
        with recording.or_left_out(call.tool):
            if is_harmless(call.tool) or command == "":
                recording.leave_out(call.tool, "changes nothing")
            elif result is None:
                recording.leave_out(call.tool, "has no result")
            elif _ABORTED.search(result.text or "") and (command or result.is_error):
                recording.leave_out(call.tool, "cannot be replayed")
            elif command:
                _command(recording, command, call, result)
            else:
                failed = result.is_error or (empty_means_failed and result.text == "")
                _file_tool(recording, call, failed or bool(FAILURE.match(result.text or "")))


def _command(
    recording: ToolRecording, command: str, call: LoggedCall, result: LoggedResult
) -> None:
    text = result.text or ""
    exit_code, output = _ending(text)
    timed_out = exit_code is None and bool(_TIMED_OUT.search(text))
    is_unsure = exit_code is None and not timed_out
    if str(call.arguments.get("is_input")).lower() == "true" or re.fullmatch("C-[cdz]", command):
        recording.leave_out(call.tool, "cannot be replayed")
    elif is_unsure and (result.details.get("denied") or _REFUSED.match(text)):
        recording.leave_out(call.tool, "did not run")
    elif is_unsure and result.is_error:  # it was refused, or it ran and failed
        recording.leave_out(call.tool, "has no result")
    else:
        limit = positive(call.arguments.get("timeout"))
        recording.command(
            command,
            exit_code,
            output,
            folder=call.text("dir_path", "directory", "workdir", "cwd"),
            # Some tools count in seconds, and some in milliseconds.
            limit=limit / 1000 if limit >= 5000 else limit,
            timed_out=timed_out,
            background=call.arguments.get("is_background") is True,
        )


def _ending(text: str) -> tuple[int | None, str | None]:
    """Only mini-swe-agent shows an output as it was. A code of -1 stands for none."""
    stated, output = None, None
    if "returncode" in (fields := fields_of(text)):
        stated, output = fields["returncode"], fields.get("output")
    elif tag := _RETURNCODE.match(text):
        stated, rest = tag[1], text[tag.end() :].rstrip()
        if rest.startswith("<output>\n") and rest.endswith("</output>"):
            output = rest.removeprefix("<output>\n").removesuffix("</output>")
    elif codes := _EXIT_CODE.findall(text):
        stated = codes[-1]
    else:
        stated = fields.get("exit_code")
    if (code := exit_code_of(stated)) is None or code < 0:
        return None, None
    return code, output if isinstance(output, str) else None


def _file_tool(recording: ToolRecording, call: LoggedCall, failed: bool) -> None:
    if call.tool in (*EDITOR_TOOLS, "file_editor"):
        record_editor_call(recording, call.tool, call.arguments, failed=failed)
    elif not (action := file_action(call.tool, call.arguments)):
        recording.leave_out(call.tool, "cannot be replayed")
    elif failed:
        recording.leave_out(call.tool, "did not run")
    else:
        recording.ran(action, exit_code=0)
