"""The tool calls of an Inspect sample, each with what it did in the sandbox."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from spanmend.importers.harnesses.chat import Arguments, Content
from spanmend.importers.harnesses.toolbox import text_of
from spanmend.importers.protocol import Part
from spanmend.importers.recording import Calls, Recording, Speech

_SCORING = ("scorer", "scorers")
_ATTACHED = ("attachment://", "tc://")


class _Error(Part):
    type: str = "unknown"


class _Options(Part):
    cwd: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    user: str | None = None
    timeout: float | None = None


class SandboxEvent(Part):
    action: str
    cmd: str | None = None
    options: _Options | None = None
    result: int | None = None
    output: str | None = None


class ToolEvent(Part):
    id: str | None = None
    function: str
    arguments: Arguments = Field(default_factory=dict)
    result: Any = None
    error: _Error | None = None
    truncated: Any = None
    pending: bool | None = None
    failed: bool | None = None
    agent: str | None = None
    working_time: float | None = None


class _Event(Part):
    event: str
    span_id: str | None = None
    events: list[dict[str, Any]] = Field(default_factory=list)


class _Span(Part):
    id: str | None = None
    parent_id: str | None = None
    type: str | None = None
    name: str | None = None
    action: str | None = None


class InspectMessage(Part):
    role: str
    content: Content = ""
    tool_calls: list[ToolEvent] | None = None
    tool_call_id: str | None = None
    error: _Error | None = None


@dataclass
class InspectCall:
    tool: ToolEvent
    sandbox: list[SandboxEvent] = field(default_factory=list)
    said: str | None = None
    is_event: bool = True
    """False for a call that is known only from the messages."""


def _words_for(tool: ToolEvent, speech: Speech, by: Hashable = None) -> str | None:
    """Takes the words before a call. Those of `submit` are its answer, if it has one."""
    if tool.function == "submit":
        speech.say(_kept(tool.arguments.get("answer")), by)
    return speech.take(by)


def _kept(content: Any) -> str:
    """Gives the text, or none if it is in an attachment that the log lacks."""
    return "" if (text := text_of(content)).startswith(_ATTACHED) else text


def from_messages(messages: Iterable[InspectMessage], speech: Speech) -> Iterator[InspectCall]:
    """For a log with no tool events. Messages may have been trimmed, so events come first."""
    calls: Calls[tuple[ToolEvent, str | None], InspectMessage] = Calls()
    for message in messages:
        if message.role == "assistant":
            speech.say(_kept(message.content))
        if message.role == "tool":
            calls.result(message.tool_call_id, message)
        elif message.tool_calls:
            calls.next_turn()
            for call in message.tool_calls:
                calls.call(call.id, (call, _words_for(call, speech)))
    for (call, said), reply in calls:
        told = {"result": reply.content, "error": reply.error} if reply else {"pending": True}
        yield InspectCall(call.model_copy(update=told), said=said, is_event=False)


@dataclass
class Transcript:
    """Older logs nest a call's events in it. Newer ones put them in a span that opens with it."""

    attachments: Mapping[str, str]
    recording: Recording
    calls: list[InspectCall] = field(default_factory=list)
    speech: Speech = field(default_factory=Speech)
    _speakers: dict[str | None, str | None] = field(default_factory=dict)
    """Maps a span to the tool's span around it. A model that speaks there is a sub-agent."""
    _opener: str | None = None
    """The speaker who called the tool of `_opened`."""
    _owners: dict[str | None, InspectCall] = field(default_factory=dict)
    _opened: str | None = None
    """The span of a tool whose event is yet to come."""
    _not_the_agents: set[str | None] = field(default_factory=set)

    def read(self, events: Iterable[dict[str, Any]], within: InspectCall | None = None) -> None:
        for fields in events:
            event = _Event.model_validate(fields)
            by = id(within) if within else self._speakers.get(event.span_id)
            if event.event in ("span_begin", "step"):
                self._begin(event, _Span.model_validate(fields))
            elif event.span_id in self._not_the_agents:
                continue
            elif event.event == "tool":
                self.read(event.events, self._call(event, fields, by))
            elif event.event == "sandbox":
                seen = SandboxEvent.model_validate(self.resolved(fields))
                if call := within or self._owners.get(event.span_id):
                    call.sandbox.append(seen)
                elif seen.action != "read_file":
                    tool = f"sandbox {seen.action} outside a tool"
                    self.recording.leave_out(tool, "cannot be replayed")
            else:
                match fields:
                    case {"event": "model", "output": {"choices": [{"message": dict(reply)}, *_]}}:
                        self.speech.say(_kept(self.resolved(reply.get("content"))), by)
                self.read(event.events, within)

    def leave_out_others(self, messages: Iterable[dict[str, Any]]) -> None:
        """A bridged agent runs its own tools, which leaves messages but no events."""
        known = {call.tool.id for call in self.calls}
        for message in messages:
            is_result = message.get("role") == "tool" and message.get("source") != "input"
            if is_result and str(message.get("tool_call_id")) not in known:
                self.recording.leave_out(str(message.get("function")), "cannot be replayed")

    def resolved(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self.resolved(each) for name, each in value.items()}
        if isinstance(value, list):
            return [self.resolved(each) for each in value]
        if isinstance(value, str) and value.startswith(_ATTACHED):
            return self.attachments.get(value.partition("://")[2], value)
        return value

    def _begin(self, event: _Event, span: _Span) -> None:
        aside = span.type in _SCORING or span.name in ("init", "scorers")
        if event.event == "step":
            # Before there were spans, no event had one.
            self._owners.pop(None, None)
            if aside and span.action == "begin":
                self._not_the_agents.add(None)
            elif aside:
                self._not_the_agents.discard(None)
        elif span.id and (
            (aside and span.type != "tool") or span.parent_id in self._not_the_agents
        ):
            self._not_the_agents.add(span.id)
        elif span.type == "tool":
            self._opened = self._speakers[span.id] = span.id
            self._opener = self._speakers.get(span.parent_id)
        elif span.id:
            self._speakers[span.id] = self._speakers.get(span.parent_id)

    def _call(self, event: _Event, fields: dict[str, Any], by: Hashable) -> InspectCall:
        own = {name: value for name, value in fields.items() if name != "events"}
        self.calls.append(call := InspectCall(ToolEvent.model_validate(self.resolved(own))))
        call.said = _words_for(call.tool, self.speech, self._opener if self._opened else by)
        self._owners[self._opened or event.span_id] = call
        self._opened = None
        return call
