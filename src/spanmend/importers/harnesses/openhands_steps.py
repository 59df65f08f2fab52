"""What each of OpenHands' calls did, as steps."""

import re
from dataclasses import dataclass, field

from pydantic import ValidationError

from spanmend.cases.actions import Action, Command, FileEdit
from spanmend.cases.case import MAX_TIMEOUT, Step, WhyNot
from spanmend.environments.shell.spec import ShellSpec
from spanmend.importers.harnesses.editor import EDITOR_TOOLS, record_editor_call
from spanmend.importers.harnesses.file_tools import file_action
from spanmend.importers.harnesses.openhands_calls import (
    SHELLS,
    History,
    OpenHandsCall,
    OpenHandsResult,
)
from spanmend.importers.recording import Recording

_DEFAULT_TIMEOUT = 120
_STILL_RUNNING = -1
_EDITORS = EDITOR_TOOLS | {"edit", "file_editor", "planning_file_editor"}
_FILE_TOOLS = _EDITORS | {"write", "write_file", "edit_file", "apply_patch"}
_PYTHON = frozenset({"run_ipython", "execute_ipython_cell"})
_INERT = frozenset(
    {"read", "recall", "think", "finish", "reject", "browse", "web_read", "glob", "grep"}
    | {"task_tracking", "task_tracker", "add_task", "modify_task", "request_condensation"}
    | {"read_file", "list_directory", "switch_llm", "ask_oracle"}
)
_READING_SKILL = re.compile(
    r"(?:open_file|goto_line|scroll_down|scroll_up|search_dir|search_file|find_file)"
    r"""\((?:[\w ,=]|'[^'\n]*'|"[^"\n]*")*+\)"""
)
_INTERRUPTS = ("C-c", "ctrl+c")
_CUT = ("[... Observation truncated due to length ...]", "<response clipped>")
_KILLED = re.compile(r"\[Command timed out after (\d{1,9}) seconds\. SIGINT was sent")
_LOST = re.compile(
    "Runtime failed to return|TimeoutError|DisconnectedError|A restart occurred"
    "|terminal was closed|Error executing tool|Tool call interrupted"
)
_MOVES = re.compile(r"\b(?:cd|pushd|source)\b")


@dataclass
class OpenHandsTerminal:
    """One terminal, in which a command that falls silent goes on running while the agent waits
    for it, types into it, or works on files."""

    task: str | None
    recording: Recording = field(default_factory=Recording)
    numbers: list[tuple[OpenHandsCall, range]] = field(default_factory=list)
    """Every call, with the number of the step that it became, if any."""
    _workdir: str | None = None
    _moved: bool = False
    _timeout: float = 0
    _running: tuple[int, OpenHandsCall] | None = None

    @classmethod
    def of(cls, history: History, recording: Recording | None = None) -> "OpenHandsTerminal":
        session = cls(history.task, recording or Recording())
        steps = session.recording.steps
        for call, result in history.calls:
            before = len(steps)
            session.recording.said_instead(call.said)
            session._record(call, result)
            session.numbers.append((call, range(before + 1, len(steps) + 1)))
        session.recording.said_instead(history.speech.claim)
        if steps and history.task is None:
            session.recording.warnings.append("it has no task, so the run's start may be missing")
        return session

    @property
    def environment(self) -> ShellSpec:
        timeout = min(max(self._timeout, _DEFAULT_TIMEOUT), MAX_TIMEOUT)
        return ShellSpec(shell="persistent", workdir=self._workdir, timeout=timeout)

    def _record(self, call: OpenHandsCall, result: OpenHandsResult | None) -> None:
        tool, arguments, recording = call.tool, call.arguments, self.recording
        if _only_reads(call):
            recording.leave_out(tool, "changes nothing")
        elif result is None:
            state = arguments.get("confirmation_state") or arguments.get("is_confirmed")
            denied = state in ("awaiting_confirmation", "rejected")
            recording.leave_out(tool, "did not run" if denied else "has no result")
        elif tool in SHELLS:
            if why := self._command(call, result):
                recording.leave_out(tool, why)
        elif result.refused:
            recording.leave_out(tool, _why_it_failed(result))
        elif tool not in _FILE_TOOLS:  # one that failed, such as a sub-agent, may have worked first
            recording.leave_out(tool, "cannot be replayed")
        elif result.failed or result.text.lstrip().startswith("ERROR"):
            recording.leave_out(tool, _why_it_failed(result))
        elif tool in _EDITORS and arguments.get("command"):
            before, after = _whole_file(call, result)
            record_editor_call(recording, tool, arguments, failed=False, before=before, after=after)
        elif change := _file_change(call, result):
            recording.ran(change, 0, file_before=result.old_content, file_after=result.new_content)
        else:
            recording.leave_out(tool, "cannot be replayed")

    def _command(self, call: OpenHandsCall, result: OpenHandsResult) -> WhyNot | None:
        """Says why, if the call is no step."""
        text = call.arguments.get("command")
        ended = result.exit_code not in (None, _STILL_RUNNING)
        if not ended and _was_refused(result):
            return _why_it_failed(result)
        if not isinstance(text, str) or call.arguments.get("is_static"):
            return "cannot be replayed"
        if call.arguments.get("reset"):
            self._running = None
            if not text.strip():
                return "cannot be replayed"
            self.recording.leave_out(f"{call.tool} reset", "cannot be replayed")
        if not text.strip() or _is_input(call, result) or text.strip() in _INTERRUPTS:
            return self._keys(text.strip(), result, ended)
        if self._running:  # it must have ended by itself, and nothing says how
            self._amend(self._running[0], None)
        self._running = None
        self._moved = self._moved or bool(_MOVES.search(text))
        if not (self._moved or self._workdir) and (result.folder or "").startswith("/"):
            self._workdir = result.folder
        if result.exit_code == _STILL_RUNNING:
            self._running = len(self.recording.steps), call
            self.recording.ran(Command(text=text), timed_out=True)
            return None
        if killed := _KILLED.search(result.text[-500:]):  # the exit code is then not the command's
            self._timeout = max(self._timeout, int(killed[1]))
            self.recording.ran(Command(text=text), timed_out=True)
            return None
        is_cut = result.before or any(mark in result.text for mark in _CUT)
        whole = result.is_verbatim and not is_cut
        self.recording.ran(Command(text=text), result.exit_code, result.text if whole else None)
        self._allow_for(call, result)
        return None

    def _keys(self, keys: str, result: OpenHandsResult, ended: bool) -> WhyNot:
        """A replay stops an interrupted command by its timeout, and can type nothing."""
        if self._running and ended:
            index, call = self._running
            self._running = None
            if keys not in _INTERRUPTS:
                self._amend(index, result.exit_code)
                self._allow_for(call, result)
        return "changes nothing" if not keys or keys in _INTERRUPTS else "cannot be replayed"

    def _amend(self, index: int, exit_code: int | None) -> None:
        steps = self.recording.steps
        steps[index] = Step(action=steps[index].action, exit_code=exit_code, said=steps[index].said)

    def _allow_for(self, call: OpenHandsCall, result: OpenHandsResult) -> None:
        """A command that keeps printing may have had no limit: allow it twice the time it took."""
        if call.time and result.time:
            self._timeout = max(self._timeout, round(2 * (result.time - call.time)))
        if isinstance(call.timeout, int | float) and call.timeout > self._timeout:
            self._timeout = call.timeout


def _only_reads(call: OpenHandsCall) -> bool:
    if call.tool in _PYTHON:
        return bool(_READING_SKILL.fullmatch(str(call.arguments.get("code")).strip()))
    viewed = call.tool in _EDITORS and call.arguments.get("command") == "view"
    return viewed or call.tool in _INERT


def _is_input(call: OpenHandsCall, result: OpenHandsResult) -> bool:
    """Before there was `is_input`, whatever was sent to a running command was typed into it."""
    return (
        call.arguments.get("is_input") in (True, "true", "True")
        or "continued from" in result.before
    )


def _was_refused(result: OpenHandsResult) -> bool:
    return (
        (result.failed and not result.after)
        or "is NOT executed" in result.after
        or result.text.startswith("ERROR: No previous running command")
    )


def _why_it_failed(result: OpenHandsResult) -> WhyNot:
    """When the runtime does not answer, the call may have run all the same."""
    return "has no result" if _LOST.search(result.text[:200]) else "did not run"


def _whole_file(call: OpenHandsCall, result: OpenHandsResult) -> tuple[str | None, str | None]:
    """Gives the text before and after an edit. Some versions log the call's own strings there."""
    if call.arguments["command"] == "create":
        return None, result.new_content
    if result.old_content in (None, call.arguments.get("old_str")) or result.new_content is None:
        return None, None
    return result.old_content, result.new_content


def _file_change(call: OpenHandsCall, result: OpenHandsResult) -> Action | None:
    try:
        match call.tool, {"start": 0, "end": -1, **call.arguments}:
            case "write", {"path": str(path), "content": str(content), "start": 0, "end": -1}:
                return FileEdit(path=path, new=content + "\n")
            case "write", _:
                return None
            # A second model wrote this edit.
            case "edit", {"path": str(path)} if result.new_content is not None:
                return FileEdit(path=path, new=result.new_content)
        return file_action(call.tool, call.arguments)
    except ValidationError:
        return None
