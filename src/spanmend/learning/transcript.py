"""A recorded run as the chat messages that its agent was sent, in the form that TRL reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, pairwise
from typing import Literal

from pydantic import Field, JsonValue

from spanmend.base import Model
from spanmend.cases.actions import Speaker, ToolCall, Turn
from spanmend.cases.case import Case


class Function(Model):
    name: str
    arguments: dict[str, JsonValue]
    """It is an object, since chat templates would quote a JSON text a second time."""


class FunctionCall(Model):
    id: str
    type: Literal["function"] = "function"
    function: Function


class Message(Model):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[FunctionCall, ...] = Field((), exclude_if=lambda calls: not calls)
    tool_call_id: str | None = Field(None, exclude_if=lambda id: id is None)
    name: str | None = Field(None, exclude_if=lambda name: name is None)


@dataclass(frozen=True)
class Round:
    """One message of calls, and what was said since the last. A run's final round has no calls."""

    heard: Sequence[Turn]
    caller: Speaker
    words: str
    """These were in the message itself."""
    first: int
    """The step of its first call."""
    calls: Sequence[ToolCall]

    @property
    def steps(self) -> range:
        return range(self.first, self.first + len(self.calls))


def rounds_of(case: Case) -> list[Round]:
    """Divide a run whose steps are all tool calls."""
    calls = [each for each in case.actions if isinstance(each, ToolCall)]
    turns, end = case.environment.turns, len(calls)
    spoken = {turn.after for turn in turns}
    starts = [n for n, step in enumerate(case.steps) if not (n and step.parallel) or n in spoken]
    rounds = []
    for start, stop in pairwise([*starts, end, end]):
        heard = [turn for turn in turns if turn.after == start]
        caller = calls[start].caller if start < end else "assistant"
        words = heard.pop().text if heard and heard[-1].speaker == caller else ""
        rounds.append(Round(heard, caller, words, start + 1, calls[start:stop]))
    return rounds


def is_a_dialogue(turns: Sequence[Turn]) -> bool:
    """Say whether the user speaks again once the agent has answered or acted."""
    asked = [*dropwhile(lambda turn: turn.speaker != "user", turns)]
    rest = dropwhile(lambda turn: turn.speaker == "user" and turn.after == asked[0].after, asked)
    return any(turn.speaker == "user" for turn in rest)


def messages_of(rounds: Sequence[Round], outputs: Sequence[str]) -> Iterator[Message]:
    """Give all that the agent had when it wrote the last round's message.

    A simulated user's own calls, and the words beside them, go to its tools and not to the agent.
    """
    for each in rounds:
        yield from (Message(role=turn.speaker, content=turn.text) for turn in each.heard)
        if each is not rounds[-1] and each.caller == "assistant":
            yield calling(each.calls, each.first, each.words)
            for step, call in zip(each.steps, each.calls, strict=True):
                output = outputs[step - 1]
                yield Message(role="tool", content=output, tool_call_id=_id(step), name=call.name)


def calling(calls: Sequence[ToolCall], first: int, words: str = "") -> Message:
    made = (
        FunctionCall(id=_id(step), function=Function(name=call.name, arguments=call.arguments))
        for step, call in enumerate(calls, first)
    )
    return Message(role="assistant", content=words, tool_calls=(*made,))


def _id(step: int) -> str:
    """Mistral's templates take only an id of nine letters and digits."""
    return f"call{step:05}"
