"""OpenAI's chat messages, read as calls of a team's own tools."""

import re
from collections.abc import Iterator
from typing import Any

from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.importers.conversations.conversation import (
    Answered,
    Called,
    Event,
    Said,
)
from spanmend.importers.conversations.rows import cases_of_rows
from spanmend.importers.harnesses.chat_calls import ChatMessage, holds_a_call
from spanmend.importers.harnesses.openai_messages import messages_of, raw_messages, rows_of
from spanmend.importers.harnesses.toolbox import fields_of
from spanmend.importers.protocol import Log, Rejected

_A_CALL = re.compile(r"(?:tool|function)[-_]?(?:use|call)", re.IGNORECASE)


class ChatMessages:
    """It is used only with --tools or --mcp. Without, such a log is taken for a coding agent's."""

    def recognises(self, document: Any) -> bool:
        return bool(raw_messages(rows_of(document)[0]))

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        return cases_of_rows(log, rows_of(log.document), _events_of_a_run)


def _events_of_a_run(row: Any) -> Iterator[Event]:
    for number, message in enumerate(raw_messages(row), 1):
        if not holds_a_call(message) and (kind := _other_form_of_a_call(message)):
            raise InputError(f"message {number} has a call as {kind}, which chat messages do not")
    for message in messages_of(row):
        yield from _events(message)


def _other_form_of_a_call(message: dict[str, Any]) -> str | None:
    """Other APIs have roles too, and their runs must not pass for runs without a call."""
    parts = message.get("content") or message.get("parts")
    for part in map(fields_of, parts if isinstance(parts, list) else []):
        for name in (str(part.get("type")), *(name for name, value in part.items() if value)):
            if _A_CALL.fullmatch(name):
                return name
    return "toolCalls" if message.get("toolCalls") else None


def _events(message: ChatMessage) -> Iterator[Event]:
    if message.role in ("tool", "function"):
        yield Answered(message.tool_call_id or None, message.content)
        return
    yield Said("system" if message.role == "developer" else message.role, message.content)
    for call in message.tool_calls or []:
        yield Called(call.id or None, call.function.name, call.function.arguments)
    if message.function_call and not message.tool_calls:
        yield Called(None, message.function_call.name, message.function_call.arguments)
