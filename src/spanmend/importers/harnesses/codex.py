"""Codex's rollouts, and the output of `codex exec --json`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

from spanmend.cases.case import Case
from spanmend.importers.harnesses.codex_tools import NO_TASK, record_codex_calls
from spanmend.importers.harnesses.shell_text import split_words
from spanmend.importers.harnesses.toolbox import (
    LoggedCall,
    LoggedResult,
    ToolRecording,
    fields_of,
    text_of,
)
from spanmend.importers.protocol import Log
from spanmend.importers.recording import Calls, Speech

_WRAPPERS = ("session_meta", "turn_context", "response_item", "event_msg")
_STREAM = ("thread.started", "session.created", "item.started", "item.completed")
_COMMANDS = ("command_execution", "CommandExecution", "exec_command_begin", "exec_command_end")
_PATCHES = ("file_change", "FileChange", "patch_apply_begin", "patch_apply_end")
_OTHERS = ("mcp_tool_call", "collab_tool_call", "web_search", "todo_list")
_REPLIES = ("agent_message", "AgentMessage", "assistant_message")
_FOLDER = re.compile(r"<cwd>([^<\n]+)</cwd>|Current working directory: (.+)")


class Codex:
    def recognises(self, document: Any) -> bool:
        if isinstance(document, dict):
            session = fields_of(document.get("session"))
            return "instructions" in session and isinstance(document.get("items"), list)
        return isinstance(document, list) and any(
            isinstance(line, dict) and _is_its_line(line) for line in document
        )

    def cases(self, log: Log) -> Iterator[Case]:
        lines = log.document
        if isinstance(lines, dict):
            lines = [lines["session"], *lines["items"]]
        run = _Run()
        for line in map(fields_of, lines):
            run.read(line)
        record_codex_calls(run.recording, run.pairs())
        run.recording.said_instead(run.last_said)
        run.recording.said_instead(run.speech.claim)
        yield run.recording.case(run.id or log.name, run.task, run.recording.environment())


def _is_its_line(line: dict[str, Any]) -> bool:
    return (
        (line.get("type") in _WRAPPERS and "payload" in line)
        or line.get("type") in _STREAM
        or line.get("record_type") == "state"
        or {"id", "timestamp", "instructions"} <= line.keys()
        or fields_of(line.get("msg")).get("type") in ("task_started", *_COMMANDS)
    )


@dataclass
class _Run:
    """Items tell what the model asked for, and events what Codex did. A log has either or both."""

    recording: ToolRecording = field(default_factory=ToolRecording)
    id: str | None = None
    task: str | None = None
    folder: str | None = None
    turn: int = 0
    calls: Calls[tuple[str, LoggedCall | None, str | None], LoggedResult] = field(
        default_factory=Calls
    )
    """Each has its id, the call unless only events tell of it, and the words before it."""
    speech: Speech = field(default_factory=Speech)
    last_said: str | None = None
    """The words before the last calls, where `pairs` passed over those."""
    asked: set[str] = field(default_factory=set)
    events: dict[str, dict[str, Any]] = field(default_factory=dict)

    def read(self, line: dict[str, Any]) -> None:
        body = fields_of(line.get("payload", line.get("msg", line)))
        if line.get("type") in ("session_meta", "thread.started", "session.created", None):
            name = body.get("id") or body.get("thread_id") or body.get("session_id")
            self.id = self.id or text_of(name)
            self.task = self.task or text_of(line.get("prompt")) or None
        if line.get("type") in ("session_meta", "turn_context") or "type" not in body:
            self._move(body.get("cwd", body.get("workdir")))
        # A stream numbers its items anew in each turn.
        self.turn += line.get("type") in ("thread.started", "turn.started")
        item = fields_of(body.get("item", body))
        kind = text_of(item.get("type", item.get("item_type")))
        id = f"{self.turn} {item.get('call_id') or item.get('id')}"
        if kind in (*_COMMANDS, *_PATCHES, *_OTHERS):
            if id not in self.events and id not in self.asked:
                self.calls.call(("event", id), (id, None, self.speech.take()))
            self.events.setdefault(id, {}).update(item, type=kind)
        elif kind == "message" and item.get("role") == "user":
            self._hear(text_of(item.get("content")))
        elif kind == "user_message":
            self._hear(text_of(item.get("message")))
        elif kind == "message" and item.get("role") == "assistant":
            self.speech.say(text_of(item.get("content")))
        elif kind in _REPLIES and line.get("type") != "response_item":  # that is another agent's
            self.speech.say(text_of(item.get("message") or item.get("text") or item.get("content")))
        elif kind.endswith("_call_output"):
            self.calls.result(id, LoggedResult(_output(item.get("output"))))
            self.calls.next_turn()
        elif kind.endswith("_call") and line.get("type") in ("response_item", kind):
            self.asked.add(id)
            self.calls.call(id, (id, self._call(kind, item), self.speech.take()))

    def pairs(self) -> Iterator[tuple[LoggedCall, LoggedResult | None]]:
        # In code mode the model writes a script, and events tell what that ran.
        scripts_are_told = bool(self.events.keys() - self.asked)
        said = None
        for (id, call, words), result in self.calls:
            said = said if words is None else words
            event = self.events.get(id, {})
            if call is None:
                if id in self.asked:
                    continue
                call, result = _of_event(event)
            elif call.tool == "exec" and scripts_are_told:
                self.recording.leave_out(call.tool, "changes nothing")
                continue
            elif "exit_code" in event:
                result = LoggedResult(result.text if result else None, details=event)
            yield replace(call, said=said), result
            said = None
        self.last_said = said

    def _move(self, folder: Any) -> None:
        if isinstance(folder, str) and folder.startswith("/"):
            self.folder = folder
            self.recording.start_in(folder)

    def _hear(self, text: str) -> None:
        if not NO_TASK.match(text):
            self.task = self.task or text or None
            self.speech.prompt()
        elif found := _FOLDER.search(text):
            self._move(found[1] or found[2])

    def _call(self, kind: str, item: dict[str, Any]) -> LoggedCall:
        given = item.get("arguments", item.get("input", item.get("action")))
        tool = text_of(item.get("name")) or kind.removesuffix("_call")
        return LoggedCall(tool, fields_of(given) or {"input": given}, self.folder)


def _output(output: Any) -> str:
    return text_of(output.get("content", output) if isinstance(output, dict) else output)


def _of_event(event: dict[str, Any]) -> tuple[LoggedCall, LoggedResult | None]:
    kind, status = event["type"], event.get("status")
    if kind in _OTHERS:
        return LoggedCall(text_of(event.get("tool")) or kind, {}), None
    if kind in _PATCHES:
        call = LoggedCall("apply_patch", {"input": _patch_of(event.get("changes"))})
        if status in ("failed", "declined") or event.get("success") is False:
            return call, LoggedResult("rejected")
        return call, LoggedResult("Success") if status == "completed" or event.get(
            "success"
        ) else None
    command = event.get("command")
    argv = split_words(command) if isinstance(command, str) else command
    is_wrapped = isinstance(argv, list) and len(argv) == 3 and argv[1] in ("-lc", "-c")
    folder = text_of(event.get("cwd"))
    folder = unquote(folder.removeprefix("file://")) if folder.startswith("file://") else folder
    call = LoggedCall("exec_command", {"command": argv if is_wrapped else command}, folder)
    if status == "declined":
        return call, LoggedResult("rejected")
    if event.get("exit_code") is None:
        return call, None
    output = event.get("aggregated_output")
    return call, LoggedResult(output if isinstance(output, str) else None, details=event)


def _patch_of(changes: Any) -> str | None:
    """None if the event names the files only, as those of `exec --json` do."""
    parts = []
    for path, change in fields_of(changes).items():
        change = fields_of(change)
        # The kind was once the only key.
        kind = change.get("type") or next(iter(change), None)
        match kind, fields_of(change.get(str(kind), change)):
            case "add", {"content": str(content)}:
                lines = content.removesuffix("\n").split("\n") if content else []
                parts += [f"*** Add File: {path}", *(f"+{line}" for line in lines)]
            case "delete", _:
                parts += [f"*** Delete File: {path}"]
            case "update", {"unified_diff": str(diff)} as update if "@@" in diff or not diff:
                parts += [f"*** Update File: {path}"]
                parts += [f"*** Move to: {to}"] if (to := update.get("move_path")) else []
                parts += re.findall(r"^[-+ @].*", diff[diff.find("@@") :], re.MULTILINE)
            case _:
                return None
    return "\n".join(["*** Begin Patch", *parts, "*** End Patch"]) if parts else None
