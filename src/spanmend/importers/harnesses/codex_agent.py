"""The calls of one Codex agent, from the lines of its log."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from spanmend.cases.case import WhyNot
from spanmend.importers.harnesses.chat import LOST_CALL
from spanmend.importers.harnesses.codex_events import COMMANDS, OTHERS, PATCHES, call_of
from spanmend.importers.harnesses.codex_rollouts import ROLLED_BACK, Line, payload_of, time_of
from spanmend.importers.harnesses.codex_scripts import Script
from spanmend.importers.harnesses.codex_tools import NO_TASK
from spanmend.importers.harnesses.toolbox import (
    LoggedCall,
    LoggedResult,
    fields_of,
    positive,
    text_of,
)
from spanmend.importers.recording import Calls, Speech, exit_code_of

_REPLIES = ("agent_message", "AgentMessage", "assistant_message")
_MOST_RUNNING = 20
"""How many earlier scripts that never ended are still followed. The others have no result."""
_FOLDER = re.compile(r"<cwd>([^<\n]+)</cwd>|Current working directory: (.+)")
_AGENT_ID = re.compile(r'"agent_id": ?"([\w-]+)"')
# What a sub-agent does is read from its own rollout, so speaking to it changes nothing.
_HARMLESS = re.compile(
    r"(?:spawn|resume|close|interrupt)_agent|send_(?:input|message)|followup_task"
    r"|list_agent_models|web__run|sleep|curr_time"
)


@dataclass(frozen=True)
class Entry:
    """A call, with the time at which it began."""

    at: float
    call: LoggedCall
    result: LoggedResult | None = None
    why: WhyNot | None = None
    """Why it is no step, where that is already known."""
    until: float = 0
    """The time of the last line that tells of it."""


@dataclass
class _Asked:
    id: str
    at: float
    said: str | None
    call: LoggedCall | None = None
    """None if only events tell of it."""
    script: Script | None = None
    during: tuple[Script, ...] = ()
    """The scripts that were running when it began, the latest first."""
    prompt: str | None = None


@dataclass
class Agent:
    """Items tell what the model asked for, and events what Codex did. A log has either or both."""

    id: str | None = None
    task: str | None = None
    folders: list[str] = field(default_factory=list)
    speech: Speech = field(default_factory=Speech)
    warnings: list[str] = field(default_factory=list)
    sub_agents: set[str] = field(default_factory=set)
    """The ids of those that the log names."""
    delegations: int = 0
    """How many sub-agents it started at least, whether the log names them or not."""
    _turn: int = 0
    _asked: set[str] = field(default_factory=set)
    _calls: Calls[_Asked, LoggedResult] = field(default_factory=Calls)
    _events: dict[str, dict[str, Any]] = field(default_factory=dict)
    _last_told: dict[str, float] = field(default_factory=dict)
    _running: list[Script] = field(default_factory=list)
    _awaited: dict[str, Script | None] = field(default_factory=dict)
    _spawning: set[str] = field(default_factory=set)
    _commands_are_told: bool = False
    _is_sandboxed: bool = True
    _told_user_commands: int = 0

    @property
    def call_ids(self) -> set[str]:
        return {*self._asked, *self._events}

    def read(self, lines: list[Line]) -> None:
        for line in _in_the_order_begun(lines):
            body = payload_of(line)
            item = fields_of(body.get("item", body))
            kind = text_of(item.get("type", item.get("item_type")))
            self._read_context(line, body)
            self._read_delegation(kind, item)
            self._read_item(line, kind, item)

    def entries(self, of_sub_agents: Collection[str]) -> Iterator[Entry]:
        """Give its calls in order. Events that only repeat a sub-agent's calls are passed over."""
        calls = list(self._calls)
        for asked, _ in calls:
            if not asked.call and asked.id not in self._asked:
                self._credit(asked)
        for _ in {*self._calls.without_calls()} - {*self._events, *of_sub_agents}:
            yield Entry(0, LoggedCall(LOST_CALL, {}), why="cannot be replayed")
        ended = {str(event.get("process_id")) for event in self._events.values()}
        said = None
        for asked, result in calls:
            said = said if asked.said is None else asked.said
            if asked.call or (asked.id not in self._asked and asked.id not in of_sub_agents):
                for entry in self._entries_of(asked, result, ended):
                    why = "changes nothing" if _HARMLESS.fullmatch(entry.call.tool) else entry.why
                    until = self._last_told.get(asked.id, 0)
                    call = replace(entry.call, said=said, prompt=asked.prompt, time=until)
                    yield replace(entry, call=call, why=why, until=until)
                    said = None

    def _credit(self, asked: _Asked) -> None:
        """An event does not name its script, so it goes to a running one that still lacks it."""
        event = self._events[asked.id]
        if asked.during and event["type"] not in OTHERS and event.get("source") != "user_shell":
            tool = "apply_patch" if event["type"] in PATCHES else "exec_command"
            next((s for s in asked.during if s.untold(tool)), asked.during[0]).told.append(tool)

    def _entries_of(
        self, asked: _Asked, result: LoggedResult | None, ended: set[str]
    ) -> Iterator[Entry]:
        event = self._events.get(asked.id, {})
        if asked.script and asked.call:
            for arguments in asked.script.commands_in_its_text():
                asked.script.told.append("exec_command")
                call = replace(asked.call, tool="exec_command", arguments=arguments)
                yield Entry(asked.at, call, LoggedResult(None))
            for tool, why in asked.script.left_out(ended):
                yield Entry(asked.at, LoggedCall(tool, {}), why=why)
        elif not asked.call:
            # Codex gives -1 to a process that it stopped itself, as it does when it quits.
            if asked.during and (
                event.get("outlasted") or exit_code_of(event.get("exit_code")) == -1
            ):
                event = {**event, "left_running": str(event.get("process_id"))}
            yield Entry(asked.at, *call_of(event))
        else:
            if event.get("status") == "declined":
                result = LoggedResult("rejected")
            elif "exit_code" in event:
                result = LoggedResult(result.text if result else None, details=event)
            # A call may have waited long for the user's approval before it began.
            yield Entry(event.get("at") or asked.at, asked.call, result)

    def _read_context(self, line: Line, body: dict[str, Any]) -> None:
        if line.get("type") in ("session_meta", "thread.started", "session.created", None):
            name = body.get("id") or body.get("thread_id") or body.get("session_id")
            self.id = self.id or text_of(name)
            self.task = self.task or text_of(line.get("prompt")) or None
        if line.get("type") in ("session_meta", "turn_context") or "type" not in body:
            self._move(body.get("cwd", body.get("workdir")))
        self._commands_are_told |= body.get("history_mode") == "paginated"
        if line.get("type") == "turn_context":
            sandbox = fields_of(body.get("sandbox_policy")).get("type")
            self._is_sandboxed = sandbox not in ("danger-full-access", "external-sandbox")
        # A stream numbers its items anew in each turn.
        self._turn += line.get("type") in ("thread.started", "turn.started")

    def _read_delegation(self, kind: str, item: dict[str, Any]) -> None:
        ids: Any = []
        if kind in ("entered_review_mode", "EnteredReviewMode"):
            self.delegations += 1
        elif kind in ("sub_agent_activity", "SubAgentActivity") and item.get("kind") == "started":
            ids = [item.get("agent_thread_id")]
        elif item.get("tool") == "spawn_agent":
            ids = item.get("receiver_thread_ids")
        self.sub_agents.update(text_of(ids).split())

    def _read_item(self, line: Line, kind: str, item: dict[str, Any]) -> None:
        id = f"{self._turn} {item.get('call_id') or item.get('id')}"
        self._last_told[id] = time_of(line)
        if kind in (*COMMANDS, *PATCHES, *OTHERS):
            self._read_event(id, line, {**item, "type": kind})
        elif kind == "message" and item.get("role") == "user":
            self._hear(text_of(item.get("content")), time_of(line))
        elif kind == "user_message":
            self._hear(text_of(item.get("message")), time_of(line))
        elif kind == "message" and item.get("role") == "assistant":
            self.speech.say(text_of(item.get("content")))
        elif kind in _REPLIES and line.get("type") != "response_item":  # that is another agent's
            self.speech.say(text_of(item.get("message") or item.get("text") or item.get("content")))
        elif kind == "thread_rolled_back":
            self.warnings.append(ROLLED_BACK)
        elif kind == "undo_completed" and item.get("success"):
            self._by_the_user("undo", time_of(line))
        elif kind.endswith("_call_output"):
            self._read_output(id, _output(item.get("output")))
        elif kind.endswith("_call") and line.get("type") in ("response_item", kind):
            self._read_call(id, time_of(line), self._call(kind, item))

    def _read_event(self, id: str, line: Line, event: dict[str, Any]) -> None:
        if event.get("source") == "unified_exec_interaction" and id not in self._asked:
            return  # It tells of a poll, and repeats the command that was polled.
        if id not in self._events and id not in self._asked:
            during = tuple(reversed(self._running))
            self._calls.call(
                ("event", id),
                _Asked(
                    id, _start_of(line), self.speech.take(), during=during, prompt=self.speech.asked
                ),
            )
            self._told_user_commands += event.get("source") == "user_shell"
        self._events.setdefault(id, {}).update(event, at=_told_start(line))
        self._events[id]["outlasted"] = line.get("outlasted")

    def _read_call(self, id: str, at: float, call: LoggedCall) -> None:
        script = None
        if call.tool == "exec":
            script = Script(call.text("input"), self._commands_are_told, self._is_sandboxed)
        self._asked.add(id)
        self._calls.call(
            id, _Asked(id, at, self.speech.take(), call, script, prompt=self.speech.asked)
        )
        cell = call.text("cell_id") if call.tool == "wait" else None
        waited = (each for each in reversed(self._running) if cell and each.cell == cell)
        self._awaited[id] = script or next(waited, None)
        self._running = [*self._running[-_MOST_RUNNING:], *([script] if script else [])]
        if spawns := (script.tools if script else [call.tool]).count("spawn_agent"):
            self.delegations += spawns
            self._spawning.add(id)

    def _read_output(self, id: str, output: str) -> None:
        self._calls.result(id, LoggedResult(output))
        self._calls.next_turn()
        if script := self._awaited.get(id):
            script.hear(output)
            self._running = [each for each in self._running if each.ending is None]
        if id in self._spawning:
            self.sub_agents.update(_AGENT_ID.findall(output))
            is_refused = not script and not fields_of(output) and not output.startswith("aborted")
            self.delegations -= is_refused

    def _move(self, folder: Any) -> None:
        if isinstance(folder, str) and folder.startswith("/"):
            self.folders.append(folder)

    def _hear(self, text: str, at: float) -> None:
        if text.startswith("<user_shell_command>"):
            if self._told_user_commands:
                self._told_user_commands -= 1
            else:
                self._by_the_user("user's shell command", at)
        elif not NO_TASK.match(text):
            self.task = self.task or text or None
            self.speech.prompt(text, at)
        elif found := _FOLDER.search(text):
            self._move(found[1] or found[2])

    def _by_the_user(self, what: str, at: float) -> None:
        """Note a change that the log mentions, and does not tell well enough for a replay."""
        self._calls.call(None, _Asked("", at, None, LoggedCall(what, {})))

    def _call(self, kind: str, item: dict[str, Any]) -> LoggedCall:
        given = item.get("arguments", item.get("input", item.get("action")))
        tool = text_of(item.get("name")) or kind.removesuffix("_call")
        # A server may give its tool the name of one of Codex's own.
        if (namespace := text_of(item.get("namespace"))).startswith("mcp__"):
            tool = f"{namespace.rstrip('_')}__{tool.lstrip('_')}"
        folder = self.folders[-1] if self.folders else None
        return LoggedCall(tool, fields_of(given) or {"input": given}, folder)


def _output(output: Any) -> str:
    return text_of(output.get("content", output) if isinstance(output, dict) else output)


def _told_start(line: Line) -> float:
    """Give the time at which an event's work began, unless the line is a copy with a new time."""
    body = payload_of(line)
    if ended := positive(body.get("completed_at_ms")) / 1000:
        return positive(body.get("started_at_ms")) / 1000 if abs(time_of(line) - ended) < 5 else 0
    return 0


def _start_of(line: Line) -> float:
    return _told_start(line) or time_of(line)


def _in_the_order_begun(lines: list[Line]) -> list[Line]:
    """A command is told when it ends, which may be long after the script that started it."""
    ordered: list[Line] = []
    for line in lines:
        place, outlasted = len(ordered), False
        if fields_of(payload_of(line).get("item")).get("type") in COMMANDS:
            began = _told_start(line)
            while began and place and round(_start_of(ordered[place - 1]) - began, 3) > 0:
                place -= 1
                outlasted |= text_of(payload_of(ordered[place]).get("type")).endswith("_output")
        ordered.insert(place, {**line, "outlasted": True} if outlasted else line)
    return ordered
