"""OpenAI's chat messages, read as calls of a team's own tools."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from spanmend.cases.case import Case
from spanmend.importers.conversations.conversation import (
    Answered,
    Called,
    Conversation,
    Event,
    Said,
)
from spanmend.importers.harnesses.chat_calls import ChatMessage
from spanmend.importers.harnesses.openai_messages import has_messages, messages_of, rows_of
from spanmend.importers.harnesses.toolbox import fields_of, text_of
from spanmend.importers.protocol import Log, Rejected
from spanmend.importers.recording import or_rejected

_NO_METADATA = {
    "messages",
    "trajectory",
    "input",
    "output",
    "system",
    "instructions",
    "tools",
    "functions",
    "response",
    "metadata",
}


class ChatMessages:
    """It is used only with --tools or --mcp. Without, such a log is taken for a coding agent's."""

    def recognises(self, document: Any) -> bool:
        return has_messages(rows_of(document)[0])

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        rows = rows_of(log.document)
        for number, row in enumerate(rows, 1):
            where = f"{log.where}, run {number}" if len(rows) > 1 else log.where
            yield or_rejected(where, partial(_case, log, row, number * (len(rows) > 1)))


def conversation_of(log: Log, row: Any, events: list[Event], number: int = 0) -> Conversation:
    """A file of one run gives it its name. Every other field beside the messages is metadata."""
    fields = fields_of(row)
    metadata = {name: value for name, value in fields.items() if name not in _NO_METADATA}
    metadata |= fields_of(fields.get("metadata"))
    line = log.where.removeprefix(str(log.path)).rpartition(" ")[2]
    place = "-".join(str(each) for each in (line, number) if each)
    id = str(metadata.get("id") or f"{log.name}-{place}") if place else log.name
    tools = fields.get("tools") or fields.get("functions")
    declared = tools if isinstance(tools, list) else []
    return Conversation(id, events, declared, metadata, text_of(fields.get("model")) or None)


def _case(log: Log, row: Any, number: int) -> Case:
    events = [event for message in messages_of(row) for event in _events(message)]
    return conversation_of(log, row, events, number).case()


def _events(message: ChatMessage) -> Iterator[Event]:
    if message.role in ("tool", "function"):
        yield Answered(message.tool_call_id or None, message.content)
        return
    yield Said("system" if message.role == "developer" else message.role, message.content)
    for call in message.tool_calls or []:
        yield Called(call.id or None, call.function.name, call.function.arguments)
    if message.function_call and not message.tool_calls:
        yield Called(None, message.function_call.name, message.function_call.arguments)
