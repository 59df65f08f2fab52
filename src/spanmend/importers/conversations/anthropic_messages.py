"""The messages of Anthropic's API, read as calls of a team's own tools."""

from collections.abc import Iterator
from typing import Any

from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.importers.conversations.conversation import (
    Answered,
    Called,
    Event,
    LeftOut,
    Said,
    hosted,
    result_text,
)
from spanmend.importers.conversations.rows import cases_of_rows
from spanmend.importers.harnesses.chat import Row
from spanmend.importers.harnesses.chat_calls import holds_a_call
from spanmend.importers.harnesses.openai_messages import HARNESSES, raw_messages, rows_of
from spanmend.importers.harnesses.toolbox import fields_of, text_of
from spanmend.importers.protocol import Log, Rejected

_OF_CALLS = ("tool_use", "tool_result", "server_tool_use", "mcp_tool_use")


class _Block(Row):
    type: str
    id: str | None = None
    name: str = ""
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool = False
    status: str = ""
    text: str = ""


class _Message(Row):
    role: str
    content: list[_Block] | str = ""


class AnthropicMessages:
    def recognises(self, document: Any) -> bool:
        messages = [message for row in rows_of(document) for message in _messages(row)]
        return (
            any(map(_holds_a_block_of_a_call, messages))
            and not any(map(holds_a_call, messages))
            and not any(harness.recognises(document) for harness in HARNESSES)
        )

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        return cases_of_rows(log, rows_of(log.document), _events)


def _messages(row: Any) -> list[dict[str, Any]]:
    """The log of one request may hold its response too."""
    messages, reply = raw_messages(row), fields_of(fields_of(row).get("response"))
    return [*messages, reply] if messages and "role" in reply else messages


def _holds_a_block_of_a_call(message: dict[str, Any]) -> bool:
    blocks = message.get("content")
    return isinstance(blocks, list) and any(fields_of(e).get("type") in _OF_CALLS for e in blocks)


def _events(row: Any) -> Iterator[Event]:
    if not (messages := _messages(row)):
        raise InputError("it has no list of messages")
    for message in map(_Message.model_validate, messages):
        if isinstance(message.content, str):
            yield Said(message.role, message.content)
            continue
        words = [block.text for block in message.content if block.type == "text"]
        yield Said(message.role, text_of(words))
        for block in message.content:
            yield from _of_a_block(block)


def _of_a_block(block: _Block) -> Iterator[Event]:
    if block.type == "tool_use":
        yield Called(block.id, block.name, block.input)
    elif block.type == "tool_result" and block.status != "running":
        has_failed = block.is_error or block.status == "failed"
        yield Answered(block.tool_use_id, result_text(block.content), has_failed)
    elif block.type == "server_tool_use":
        yield hosted(block.name)
    elif block.type.endswith("tool_use") or block.type == "compaction":
        yield LeftOut(block.name or block.type)
