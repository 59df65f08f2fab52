"""The messages in the attributes of OpenTelemetry's GenAI spans."""

from collections.abc import Iterator
from typing import Any

from pydantic import AliasChoices, Field, Json, TypeAdapter

from spanmend.importers.conversations.conversation import (
    Answered,
    Called,
    LeftOut,
    Said,
    hosted,
    result_text,
)
from spanmend.importers.conversations.timeline import Call, Entry
from spanmend.importers.harnesses.chat import Row
from spanmend.importers.harnesses.toolbox import text_of


class _Part(Row):
    type: str
    id: str | None = None
    name: str = ""
    content: Any = None
    arguments: Any = None
    response: Any = Field(None, validation_alias=AliasChoices("response", "result"))
    builtin: bool = False
    """pydantic-ai marks so what the provider ran. It also writes `result` for `response`."""


class Message(Row):
    role: str
    parts: list[_Part]

    @property
    def has_content(self) -> bool:
        """With content turned off, pydantic-ai still writes its own notices as `system`."""
        told = (part.content or part.arguments or part.response for part in self.parts)
        return self.role != "system" and any(told)

    def told(self) -> Iterator[Entry | Answered]:
        if words := text_of([part.content for part in self.parts if part.type == "text"]):
            role = "system" if self.role == "developer" else self.role
            yield from [Said(role, words)] * (role in ("system", "user", "assistant"))
        for part in self.parts:
            called = Called(part.id or None, part.name, part.arguments)
            if part.type == "tool_call_response" and not part.builtin:
                yield Answered(part.id or None, result_text(part.response))
            elif part.type == "tool_call" and not part.builtin:
                yield Call(called)
            elif part.type.endswith("_call"):
                yield Call(called, left_out=hosted(part.name or part.type))
            elif part.type == "compaction":
                yield Call(called, left_out=LeftOut(part.type))


MESSAGES = TypeAdapter[list[Message]](list[Message] | Json[list[Message]])
"""An attribute holds them as a structure, or as JSON."""
