"""Claude Code's tools, whichever log tells of them."""

import re
from typing import Any

from spanmend.cases.actions import Action, FileEdit, FileEdits, edited_path
from spanmend.cases.case import WhyNot
from spanmend.importers.harnesses.shell_text import folder_after
from spanmend.importers.harnesses.toolbox import (
    LoggedCall,
    LoggedResult,
    Pairs,
    ToolRecording,
    fields_of,
    is_harmless,
    positive,
)

FILE_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")

_DEFAULT_LIMIT = 120
_EXIT_CODE = re.compile(r"(?:Error: )?Exit code (\d{1,3})(?:\n|$)")
_REFUSED = re.compile(
    r"<tool_use_error>|The user doesn't want to|Permission (?:to use|for this)|Bash operation"
    r"|\[Request interrupted|Claude requested permission|(?:Hook )?PreToolUse"
    r"|.{0,300}(?:requires? (?:explicit |manual )?approval|was blocked\. For security)"
)
_NOT_STARTED = re.compile(
    r"<tool_use_error>|(?:Error: )?Agent type '.*' not found|Permission to use"
)
_TIMED_OUT = re.compile(r"^Command timed out after \d", re.MULTILINE)
_IN_BACKGROUND = re.compile(r"Command (?:running in|was manually|exceeded)[^\n]{0,200}background")
_REWORDED = re.compile(
    r"\[\d+ (?:lines|characters) truncated\]|<persisted-output>|<system-reminder>|\AError\Z"
    r"|Shell cwd was reset to "
)
# Claude Code reports no error when one of these ends a command and exits 1.
_EXCUSED = re.compile(r"\s*(?:grep|rg|find|diff|test|\[)\s")


def record_claude_calls(recording: ToolRecording, pairs: Pairs) -> None:
    """Each command had a new shell, which began where the last successful one had ended."""
    pairs = list(pairs)
    has_delegated = any(call.delegated for call, _ in pairs)
    # Older versions give a failed command's output alone, which looks like a refusal.
    states_codes = any(r and r.is_error and _EXIT_CODE.match(r.text or "") for _, r in pairs)
    folder = recording.workdir or "."
    for call, result in pairs:
        recording.take_up(call)
        if call.tool == "Read" and result:
            _note_what_was_read(recording, call, fields_of(result.details.get("file")))
        if not call.delegated:
            folder = call.folder or folder
        if call.tool in ("Task", "Agent") or (result and result.details.get("status") == "forked"):
            recording.leave_out(call.tool, _of_a_sub_agent(result, has_delegated))
        elif is_harmless(call.tool):
            recording.leave_out(call.tool, "changes nothing")
        elif result is None:
            recording.leave_out(call.tool, "has no result")
        elif _was_refused(call, result):
            recording.leave_out(call.tool, "did not run")
        elif states_codes and _has_no_ending(result):  # it was refused, or it was cut short
            recording.leave_out(call.tool, "cannot be replayed")
        elif call.tool.lower() == "bash" and (command := call.text("command")) is not None:
            with recording.or_left_out(call.tool):
                here = call.folder or folder
                if _bash(recording, command, call, result, here) and not call.delegated:
                    folder = _next_folder(recording, command, result.text or "", here)
        else:
            with recording.or_left_out(call.tool):
                if action := file_action(call, result.details):
                    before = file_before(result.details)
                    if before or result.details.get("type") == "create":
                        recording.saw(edited_path(action), before)
                    recording.ran(action, exit_code=0, file_before=before)
                else:
                    recording.leave_out(call.tool, "cannot be replayed")


def _note_what_was_read(recording: ToolRecording, call: LoggedCall, file: dict[str, Any]) -> None:
    counted = file.get("totalLines") is not None
    is_whole = file.get("numLines") == file["totalLines"] if counted else len(call.arguments) == 1
    if is_whole and file.get("startLine") == 1 and isinstance(text := file.get("content"), str):
        recording.saw(call.text("file_path"), text, exact=False)


def _of_a_sub_agent(result: LoggedResult | None, has_delegated: bool) -> WhyNot:
    """The call itself changes nothing, if the sub-agent's calls are in the log. One that is only
    meant to read still has a shell."""
    if result is None:
        return "has no result"
    if result.details.get("is_told", has_delegated):
        return "changes nothing"
    is_refused = result.details.get("denied") or _NOT_STARTED.match(result.text or "")
    return "did not run" if result.is_error and is_refused else "cannot be replayed"


def _was_refused(call: LoggedCall, result: LoggedResult) -> bool:
    if call.tool == "NotebookEdit" and result.details.get("error"):
        return True
    is_denied = result.details.get("denied") or _REFUSED.match(result.text or "")
    return _has_no_ending(result) and bool(call.tool in FILE_TOOLS or is_denied)


def _has_no_ending(result: LoggedResult) -> bool:
    """Say whether it is an error with neither an exit code nor a timeout."""
    text = result.text or ""
    return result.is_error and not (_EXIT_CODE.match(text) or _TIMED_OUT.search(text))


def _bash(
    recording: ToolRecording, command: str, call: LoggedCall, result: LoggedResult, folder: str
) -> bool:
    """Gives whether the folder that it ended in was kept."""
    text, details = result.text or "", result.details
    timed_out = bool((result.is_error or details.get("interrupted")) and _TIMED_OUT.search(text))
    stopped = details.get("interrupted") or (result.is_error and "[Request interrupted" in text)
    if stopped and not timed_out:
        recording.leave_out(call.tool, "cannot be replayed")
        return False
    exit_code: int | None = None
    if result.is_error and (stated := _EXIT_CODE.match(text)):
        exit_code, text = int(stated[1]), text[stated.end() :]
    elif not result.is_error and result.text is not None:
        unsure = not details and _EXCUSED.match(re.split(r"[|;&\n]", command.rstrip())[-1])
        exit_code = None if unsure or details.get("returnCodeInterpretation") else 0
    is_whole = not (
        result.text is None
        or _REWORDED.search(text)
        or details.get("isImage")
        or (details.get("stdout") and details.get("stderr"))
        or (result.is_error and exit_code is None)
    )
    output = "" if text == "(Bash completed with no output)" else text
    background = not result.is_error and bool(
        call.arguments.get("run_in_background") in (True, "true")
        or details.get("backgroundTaskId")
        or _IN_BACKGROUND.match(text)
    )
    recording.command(
        command,
        exit_code,
        output if is_whole else None,
        folder=folder,
        limit=positive(call.arguments.get("timeout")) / 1000 or _DEFAULT_LIMIT,
        timed_out=timed_out,
        background=background,
    )
    return not (result.is_error or background or details.get("returnCodeInterpretation"))


def _next_folder(recording: ToolRecording, command: str, output: str, folder: str) -> str:
    if reset := re.search(r"^Shell cwd was reset to (.+)", output, re.MULTILINE):
        return reset[1]
    if re.search(r"\bcd: .{1,300}: No such file", output):
        return folder
    after = folder_after(command, folder)
    if after is None:
        step = len(recording.steps)
        recording.warnings.append(f"the text of step {step} does not tell where its `cd` leads")
    return after or folder


def file_before(details: dict[str, Any]) -> str | None:
    """Give the text that a file tool found. It is left out or emptied for a large file."""
    texts = map(details.get, ("originalFile", "originalFileContents", "original_file"))
    return next((each for each in texts if each and isinstance(each, str)), None)


def file_action(call: LoggedCall, details: dict[str, Any]) -> Action | None:
    """The details tell what was really done, after quotes were matched or the user stepped in."""
    given = call.arguments
    path = call.text("file_path") or ""
    match call.tool, given:
        case "Write", {"content": content}:
            changed = details.get("userModified")
            return FileEdit(path=path, new=details.get("content", content) if changed else content)
        case "Edit", _:
            done = {"old_string": details.get("oldString"), "new_string": details.get("newString")}
            edit = given | {name: text for name, text in done.items() if text}
            return _edit(path, edit, file_before(details))
        case "MultiEdit", {"edits": list(edits)}:
            before = file_before(details)
            return FileEdits(edits=tuple(_edit(path, fields_of(each), before) for each in edits))
        case "NotebookEdit", {"notebook_path": notebook} if details.get("updated_file"):
            return FileEdit(path=notebook, new=details["updated_file"])
    return None


def _edit(path: str, given: dict[str, Any], before: str | None) -> FileEdit:
    old, new, every = given.get("old_string"), given.get("new_string"), given.get("replace_all")
    edit = FileEdit.model_validate({"path": path, "old": old, "new": new, "every": every or False})
    # Deleting the end of a line deletes its newline too.
    deletes = edit.old and not edit.new and not edit.old.endswith("\n")
    if deletes and before and f"{edit.old}\n" in before:
        return edit.model_copy(update={"old": f"{edit.old}\n"})
    return edit
