"""A conversation with tool calls, whatever log it came from, and its case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from spanmend.cases.actions import ToolCall, Turn
from spanmend.cases.case import Case
from spanmend.environments.own_tools.outputs import A_REFUSAL
from spanmend.environments.own_tools.spec import OwnToolsSpec
from spanmend.importers.harnesses.chat import LOST_CALL
from spanmend.importers.harnesses.toolbox import fields_of
from spanmend.importers.recording import Calls, Recording, whole_text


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


Event = Said | Called | Answered


@dataclass(frozen=True)
class Conversation:
    id: str
    events: Sequence[Event]
    tools: Sequence[Any] = ()
    """Their declarations, in the form of any of the APIs."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    model: str | None = None
    lost: Sequence[str] = ()
    """The tools of calls that may have changed something, and that the log does not hold whole."""

    def case(self) -> Case:
        """Raises ValidationError. A run in which the agent called nothing is a case too."""
        recording, turns = Recording(may_be_empty=True), list[Turn]()
        results, earlier = iter(self._results(recording)), 0
        for event in self.events:
            if isinstance(event, Called):
                recording.in_parallel(len(recording.steps) > earlier)
                _record(recording, event, next(results))
                continue
            earlier = len(recording.steps)  # those of earlier messages
            if isinstance(event, Said) and event.role != "system" and event.text.strip():
                turn = {"speaker": event.role, "text": whole_text(event.text)}
                turns.append(Turn.model_validate({**turn, "after": len(recording.steps)}))
                recording.said_instead(event.text if event.role == "assistant" else "")
        for tool in self.lost:
            recording.leave_out(tool, "cannot be replayed")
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
