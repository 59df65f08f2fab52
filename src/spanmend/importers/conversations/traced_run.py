"""What the GenAI spans of one trace tell of an agent's run."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.importers.conversations.conversation import (
    Answered,
    Called,
    Conversation,
    Event,
    LeftOut,
    Said,
    result_text,
)
from spanmend.importers.conversations.genai_messages import MESSAGES, Message
from spanmend.importers.conversations.otlp import Span, Trace, ancestors
from spanmend.importers.conversations.timeline import Call, Timeline
from spanmend.importers.harnesses.chat import unpacked
from spanmend.importers.harnesses.toolbox import fields_of, text_of

_INPUT, _OUTPUT, _ALL = (
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "pydantic_ai.all_messages",
)
_ARGUMENTS = ("gen_ai.tool.call.arguments", "tool_arguments")
_RESULT = ("gen_ai.tool.call.result", "tool_response")
_WHY_IT_STOPPED = "gen_ai.response.finish_reasons"
_KINDS = {
    "execute_tool": "tool",
    **dict.fromkeys(("chat", "generate_content", "text_completion"), "model"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow"), "agent"),
}
_NO_METADATA = ("gen_ai.", "pydantic_ai.", "logfire.", "final_result", "metadata")
_NO_CONTENT = (
    "its spans hold no messages and no arguments of tools. Record the run again with "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY, or in pydantic-ai with "
    "InstrumentationSettings(include_content=True)"
)


class TracedRun:
    def __init__(self, id: str, trace: Trace) -> None:
        self.id, self._trace = id, trace
        self._above = {id: [*ancestors(span, trace)] for id, span in trace.items()}
        self.spans = sorted(
            trace.values(), key=lambda s: (s.start_time_unix_nano, len(self._above[s.span_id]))
        )
        self._has_content, self._gaps = False, set[LeftOut]()
        self._ends: dict[str, int] = {}
        self.timeline = Timeline()
        self._events = self._read()

    def first(self, *names: str) -> Any:
        return next(filter(None, (_attribute(span, *names) for span in self.spans)), None)

    def continues(self, earlier: "TracedRun") -> bool:
        """Say whether it begins with all that an earlier trace asked and called, and goes on."""
        theirs, ours = _outline(earlier._events), _outline(self._events)
        goes_on = len(self._events) > len(earlier._events) and not earlier._gaps
        return goes_on and bool(theirs) and ours[: len(theirs)] == theirs

    def case(self, is_whole: bool) -> Case:
        if not self._has_content:
            raise InputError(_NO_CONTENT)
        instructions = self._listed("gen_ai.system_instructions")
        prompts = [Said("system", text_of(fields_of(e).get("content", e))) for e in instructions]
        gaps = [*self._gaps, *[LeftOut("other traces of its conversation")] * (not is_whole)]
        tools = {
            str(fields_of(e).get("name", e)): e for e in self._listed("gen_ai.tool.definitions")
        }
        model = text_of(self.first("gen_ai.response.model", "gen_ai.request.model")) or None
        events = [*prompts, *self._events, *gaps]
        return Conversation(self.id, events, [*tools.values()], self._metadata(), model).case()

    def _read(self) -> list[Event]:
        """A model's messages count from when it began, since a tool may start before it ends."""
        starts = [(span.start_time_unix_nano, False, span) for span in self.spans]
        ends = [(span.end_time_unix_nano, True, span) for span in self.spans]
        delegating = {
            above.span_id
            for span in self.spans
            if kind_of(span) in ("model", "agent")
            for above in self._above[span.span_id]
        }
        for _, is_the_end, span in sorted(starts + ends, key=lambda moment: moment[:2]):
            kind, above = kind_of(span), self._above[span.span_id]
            callers = [each for each in above if kind_of(each) == "tool"]
            if not kind or (is_the_end and kind != "agent"):
                continue
            if kind != "agent" and self._lacks_its_parent([span, *above]):
                self._gaps.add(LeftOut("spans that the file lacks"))
            if kind == "tool":
                # What a tool calls by itself is called again when that tool is replayed.
                if all(each.span_id in delegating for each in callers) and self._is_new(span):
                    self.timeline.span(self._call(span, delegates=span.span_id in delegating))
            elif not callers and "model" not in map(kind_of, above):
                self._tell_messages(span, is_the_end)
        return [*self.timeline.events()]

    def _is_new(self, span: Span) -> bool:
        """Two spans of one call at one time are the work of two instrumentations."""
        call = [span.attributes.get(f"gen_ai.tool.{each}") for each in ("call.id", "name")]
        key = str([*call, fields_of(_attribute(span, *_ARGUMENTS))])
        busy_until, self._ends[key] = self._ends.get(key, 0), span.end_time_unix_nano
        return not call[0] or span.start_time_unix_nano >= busy_until

    def _lacks_its_parent(self, line: list[Span]) -> bool:
        """A span is written when it ends, so a file that was cut lacks the outermost ones."""
        return "agent" not in map(kind_of, line) and not line[-1].is_the_first_of_its_process

    def _tell_messages(self, span: Span, is_the_end: bool) -> None:
        asked, replies = self._messages(span, _INPUT), self._messages(span, _OUTPUT)
        if is_the_end:
            repeats = asked and replies[: len(asked)] == asked
            asked = self._messages(span, _ALL) or (replies if repeats else [*asked, *replies])
        called = re.search("tool|function", str(span.attributes.get(_WHY_IT_STOPPED)))
        if called and not replies and "tool" not in map(kind_of, self.spans):
            self._gaps.add(LeftOut("calls that no span records"))
        self.timeline.history(each for message in asked for each in message.told())
        if replies and kind_of(span) == "model":  # Any others are choices that were not taken.
            self.timeline.reply(replies[0].told())

    def _messages(self, span: Span, name: str) -> list[Message]:
        try:
            messages = MESSAGES.validate_python(span.attributes.get(name) or [])
        except ValidationError:
            self._has_content = True
            self._gaps.add(LeftOut(f"unreadable {name}"))
            return []
        self._has_content |= any(message.has_content for message in messages)
        return messages

    def _call(self, span: Span, *, delegates: bool) -> Call:
        name = text_of(span.attributes.get("gen_ai.tool.name"))
        id = text_of(span.attributes.get("gen_ai.tool.call.id")) or None
        arguments, result = _attribute(span, *_ARGUMENTS), _attribute(span, *_RESULT)
        self._has_content |= arguments is not None
        call = Call(Called(id, name, arguments))
        if "pydantic_ai.tool.deferral.name" not in span.attributes:
            call.ran = Answered(id, result_text(result), span.has_failed)
        call.left_out = LeftOut(name) if delegates else None
        return call

    def _listed(self, name: str) -> Iterator[Any]:
        for value in filter(None, (span.attributes.get(name) for span in self.spans)):
            yield from listed if isinstance(listed := unpacked(value), list) else [value]

    def _metadata(self) -> dict[str, Any]:
        """Take the attributes of the first GenAI span and of those around it."""
        first = next(filter(kind_of, self.spans))
        found: dict[str, Any] = {}
        for span in reversed([first, *self._above[first.span_id]]):
            found |= {k: v for k, v in span.attributes.items() if not k.startswith(_NO_METADATA)}
            found |= fields_of(span.attributes.get("metadata"))
        return found


def kind_of(span: Span) -> str | None:
    """Early versions of pydantic-ai name no operation on a tool's span."""
    default = "execute_tool" if "gen_ai.tool.name" in span.attributes else None
    return _KINDS.get(str(span.attributes.get("gen_ai.operation.name", default)))


def _attribute(span: Span, *names: str) -> Any:
    return next((span.attributes[name] for name in names if name in span.attributes), None)


def _outline(events: list[Event]) -> list[Any]:
    return [
        (each.name, fields_of(each.arguments)) if isinstance(each, Called) else each
        for each in events
        if not isinstance(each, Answered) and getattr(each, "role", "user") == "user"
    ]
