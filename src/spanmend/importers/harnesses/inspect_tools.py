"""Inspect's tools as steps."""

import hashlib
from dataclasses import dataclass, field
from shlex import join, quote

from spanmend.cases.actions import Command
from spanmend.cases.case import WhyNot
from spanmend.importers.harnesses.editor import EDITOR_TOOLS, record_editor_call
from spanmend.importers.harnesses.inspect_calls import InspectCall, SandboxEvent, ToolEvent
from spanmend.importers.recording import Recording, whole_text

_READS = {"grep", "list_files", "read_file"}
_CHANGE_NOTHING = _READS | {
    "ask_user",
    "submit",
    "think",
    "todo_write",
    "update_plan",
    "web_search",
}
_REFUSALS = ("parsing", "approval", "sandbox_unavailable")
_LOST = ("attachment://", "tc://")


@dataclass
class InspectTools:
    recording: Recording
    persistent: bool
    """Whether bash_session is among them."""
    executions: list[SandboxEvent] = field(default_factory=list)
    """Those of the steps, which say how they ran."""
    _typed: list[str] = field(default_factory=list)

    def record(self, call: InspectCall) -> None:
        tool, name = call.tool, call.tool.function
        error = tool.error.type if tool.error else None
        self.recording.said_instead(call.said)
        if error in _REFUSALS:
            self.recording.leave_out(name, "did not run")
        elif name in _CHANGE_NOTHING or tool.agent or name.startswith("transfer_to_"):
            why: WhyNot = "changes nothing" if _is_harmless(call) else "cannot be replayed"
            self.recording.leave_out(name, why)
        elif tool.pending or tool.failed or error == "cancelled" or _edit_timed_out(tool):
            self.recording.leave_out(name, "has no result")
        elif any(str(value).startswith(_LOST) for value in tool.arguments.values()):
            self.recording.leave_out(name, "cannot be replayed")
        elif name in EDITOR_TOOLS:
            record_editor_call(self.recording, name, tool.arguments, failed=bool(error))
        elif name == "bash" and (text := _text(tool, "command", "cmd")) is not None:
            self._executed(call, text, (f" -c {quote(text)}",))
        elif name == "python" and (text := _text(tool, "code")) is not None:
            self._executed(call, _in_python(text), ("python3", "'python3 -'"))
        elif name == "bash_session":
            self._session(tool)
        else:
            self.recording.leave_out(name, "cannot be replayed")

    def _executed(self, call: InspectCall, command: str, endings: tuple[str, ...]) -> None:
        seen = next((each for each in call.sandbox if (each.cmd or "").endswith(endings)), None)
        if self.persistent:
            command = join(["bash", "-c", command])
        if seen:
            self.executions.append(seen)
        if call.tool.error and call.tool.error.type == "timeout":
            self.recording.ran(Command(text=command), timed_out=True)
        else:
            code = seen.result if seen else None
            self.recording.ran(Command(text=command), code, _output(call.tool, seen))

    def _session(self, tool: ToolEvent) -> None:
        """It gives a terminal's screen, with prompts and echoes, and no exit codes."""
        action = tool.arguments.get("action")
        text = _text(tool, "input", "command")
        if tool.error and tool.error.type != "timeout":
            self.recording.leave_out(tool.function, "has no result")
        elif action == "read":
            self.recording.leave_out(tool.function, "changes nothing")
        elif action == "restart" or tool.arguments.get("restart"):
            self._typed.clear()
            self.recording.ran(Command(text="exit"))
        elif action == "type" and text is not None and not text.endswith("\n"):
            self._typed.append(text)
            self.recording.leave_out(tool.function, "changes nothing")
        elif action == "type_submit" or (action in ("type", None) and text is not None):
            line = "".join([*self._typed, text or ""]).removesuffix("\n")
            self._typed.clear()
            self.recording.ran(Command(text=line), timed_out=bool(tool.error))
        else:
            self._typed.clear()
            self.recording.leave_out(tool.function, "cannot be replayed")


def _is_harmless(call: InspectCall) -> bool:
    """A task may give a tool of its own such a name. A sub-agent's calls are only in the events."""
    name = call.tool.function
    allowed = ("read_file", "exec") if name in _READS else ("read_file",)
    is_told = name in _CHANGE_NOTHING or call.is_event
    return is_told and all(each.action in allowed for each in call.sandbox)


def _edit_timed_out(tool: ToolEvent) -> bool:
    return tool.function in EDITOR_TOOLS and bool(tool.error and tool.error.type == "timeout")


def _text(tool: ToolEvent, *names: str) -> str | None:
    texts = (tool.arguments.get(name) for name in names)
    return next((text for text in texts if isinstance(text, str) and "\0" not in text), None)


def _in_python(code: str) -> str:
    end = "EOF"
    if end in code:
        end += hashlib.sha256(whole_text(code).encode()).hexdigest()[:16]
    lines = code.removesuffix("\n")
    return f"python3 - <<'{end}'\n{lines}\n{end}"


def _output(tool: ToolEvent, seen: SandboxEvent | None) -> str | None:
    """The tools put stderr first, then an empty line, then stdout. The sandbox's own record has one
    more empty line there, and is cut short."""
    result = tool.result
    if tool.error or tool.truncated or not isinstance(result, str):
        return None
    if result.startswith(("The output of your call to ", *_LOST)):
        return None
    shown = (seen and seen.output) or ""
    head = shown.partition("\n\nOutput truncated (")[0]
    return result if result == shown or "\n\n" not in f"{result}\0{head}" else None
