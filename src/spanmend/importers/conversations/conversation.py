"""A conversation with tool calls, whatever log it came from, and its case."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from spanmend.cases.actions import ToolCall, Turn
from spanmend.cases.case import Case, WhyNot
from spanmend.environments.own_tools.outputs import A_REFUSAL
from spanmend.environments.own_tools.spec import OwnToolsSpec
from spanmend.errors import InputError
from spanmend.importers.harnesses.chat import LOST_CALL
from spanmend.importers.harnesses.toolbox import fields_of, text_of
from spanmend.importers.recording import Calls, Recording, whole_text

_ONLY_READS = re.compile(r"web_search|web_fetch|file_search|tool_search(?:_tool_\w+)?|clock")
_TEXT = ("text", "input_text", "output_text")
_MEDIA = ("image", "document", "search_result", "input_image", "input_file")


@dataclass(frozen=True)
class Said:
    role: str
    """`system`, `user` or `assistant`."""
    text: str


@dataclass(frozen=True)
class Called:
    id: str | None
    name: str
    arguments: Any
    """An object, or one as JSON."""


@dataclass(frozen=True)
class Answered:
    id: str | None
    text: str | None
    """None if the call is known to have run, and no more."""
    is_error: bool = False


@dataclass(frozen=True)
class LeftOut:
    """A call that is none of the team's tools, or a part of the run that the log does not hold."""

    tool: str
    why: WhyNot = "cannot be replayed"


Event = Said | Called | Answered | LeftOut


def hosted(tool: str) -> LeftOut:
    """Account for a call that the model's provider ran."""
    return LeftOut(tool, "changes nothing") if _ONLY_READS.fullmatch(tool) else LeftOut(tool)


def result_text(content: Any) -> str | None:
    """Give a result as text, or None if it holds a picture or a file, which no replay matches."""
    if content is None or isinstance(content, str):
        return content
    kinds = [fields_of(part).get("type") for part in content] if isinstance(content, list) else []
    if any(kind in _MEDIA for kind in kinds):
        return None
    is_text = kinds and all(kind in _TEXT for kind in kinds)
    return (is_text and text_of(content)) or json.dumps(content, ensure_ascii=False)


@dataclass(frozen=True)
class Conversation:
    id: str
    events: Sequence[Event]
    tools: Sequence[Any] = ()
    """Their declarations, in the form of any of the APIs."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    model: str | None = None

    def case(self) -> Case:
        """Raises InputError or ValidationError. A run without calls is a case too."""
        recording, turns = Recording(may_be_empty=True), list[Turn]()
        results, earlier = iter(self._results(recording)), 0
        for event in self.events:
            if isinstance(event, Called):
                recording.in_parallel(len(recording.steps) > earlier)
                _record(recording, event, next(results))
                continue
            earlier = len(recording.steps)  # those of earlier messages
            if isinstance(event, LeftOut):
                recording.leave_out(event.tool, event.why)
            elif isinstance(event, Said) and event.role != "system" and event.text.strip():
                if event.role not in ("user", "assistant"):
                    raise InputError(f"a message has the unknown role {event.role!r:.40}")
                turn = {"speaker": event.role, "text": whole_text(event.text)}
                turns.append(Turn.model_validate({**turn, "after": len(recording.steps)}))
                recording.said_instead(event.text if event.role == "assistant" else "")
        system = (
            each.text for each in self.events if isinstance(each, Said) and each.role == "system"
        )
        spec = OwnToolsSpec(
            system_prompt=whole_text("\n\n".join(dict.fromkeys(system))),
            schemas=tuple(filter(None, map(_schema, self.tools))),
            metadata={**self.metadata},
            dialogue=(*turns,),
        )
        task = next((turn.text for turn in turns if turn.speaker == "user"), None)
        return recording.case(self.id, task, spec, model=self.model and whole_text(self.model))

    def _results(self, recording: Recording) -> list[Answered | None]:
        calls, was_a_call = Calls[Called, Answered](), False
        for event in self.events:
            if isinstance(event, Called):
                if not was_a_call:
                    calls.next_turn()
                calls.call(event.id, event)
            elif isinstance(event, Answered):
                calls.result(event.id, event)
            was_a_call = isinstance(event, Called)
        for _ in calls.without_calls():
            recording.leave_out(LOST_CALL, "cannot be replayed")
        return [result for _, result in calls]


def _record(recording: Recording, call: Called, result: Answered | None) -> None:
    """A refusal is compared by its exit code, since each framework words one in its own way."""
    if result is None:
        recording.leave_out(call.name, "has no result")
        return
    is_refused = result.is_error or bool(A_REFUSAL.match(result.text or ""))
    arguments = fields_of(call.arguments)
    if not arguments and str(call.arguments or "").strip() not in ("", "{}"):
        recording.leave_out(call.name, "did not run" if is_refused else "cannot be replayed")
        return
    try:
        action = ToolCall(name=call.name, arguments=arguments)
    except ValidationError:
        recording.leave_out(call.name, "cannot be replayed")
    else:
        recording.ran(action, 1 if is_refused else None, result.text)


def _schema(declared: Any) -> dict[str, Any] | None:
    tool = fields_of(fields_of(declared).get("function") or declared)
    parameters = fields_of(
        tool.get("parameters") or tool.get("input_schema") or tool.get("inputSchema")
    )
    about = {"description": tool.get("description") or "", "parameters": parameters}
    return {"name": tool["name"], **about} if isinstance(tool.get("name"), str) else None
