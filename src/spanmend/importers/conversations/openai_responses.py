"""The items of OpenAI's Responses API, read as calls of a team's own tools."""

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
from spanmend.importers.harnesses.codex import Codex
from spanmend.importers.harnesses.openai_messages import HARNESSES
from spanmend.importers.harnesses.toolbox import fields_of, text_of
from spanmend.importers.protocol import Log, Rejected

_LISTS = ("input", "items", "messages", "output")
_NO_CALLS = {
    "additional_tools",
    "compaction_trigger",
    "configuration_update",
    "current_time_reminder",
    "mcp_approval_request",
    "mcp_approval_response",
    "mcp_list_tools",
    "reasoning",
    "reasoning_deadline",
}


class _Item(Row):
    type: str = ""
    role: str = ""
    content: Any = None
    call_id: str | None = None
    name: str = ""
    arguments: Any = None
    output: Any = None


class OpenAiResponses:
    def recognises(self, document: Any) -> bool:
        items = [fields_of(item) for row in _rows(document) for item in _items(row)]
        return (
            any(map(_is_of_a_call, items))
            and not any(map(holds_a_call, items))
            and not any(harness.recognises(document) for harness in (*HARNESSES, Codex()))
        )

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        return cases_of_rows(log, _rows(log.document), _events)


def _rows(document: Any) -> list[Any]:
    first = document[0] if isinstance(document, list) and document else None
    return document if _items(first) and "call_id" not in fields_of(first) else [document]


def _items(row: Any) -> list[Any]:
    """A run is its items, a request, a response, or a request that holds its response."""
    if isinstance(row, list):
        return row
    fields = fields_of(row)
    lists = [*map(fields.get, _LISTS), fields_of(fields.get("response")).get("output")]
    items = [item for each in lists if isinstance(each, list) for item in each]
    asked = fields.get("input")
    return (
        [{"role": "user", "content": asked}, *items] if items and isinstance(asked, str) else items
    )


def _is_of_a_call(item: dict[str, Any]) -> bool:
    kind = str(item.get("type"))
    return kind.endswith(("_call", "_call_output")) and kind != "tool_call"


def _events(row: Any) -> Iterator[Event]:
    if not (items := _items(row)):
        raise InputError(f"it has no list of items as {', '.join(_LISTS)}")
    if any(map(fields_of(row).get, ("previous_response_id", "conversation"))):
        yield LeftOut("earlier items that only the server holds")
    for item in map(_Item.model_validate, items):
        if item.type == "function_call":
            yield Called(item.call_id, item.name, item.arguments)
        elif item.type == "function_call_output":
            yield Answered(item.call_id, result_text(item.output))
        elif item.type in ("", "message") and item.role:
            yield Said("system" if item.role == "developer" else item.role, text_of(item.content))
        elif item.type not in _NO_CALLS and not item.type.endswith("_output"):
            kind = item.type.removesuffix("_call") or "item_reference"
            yield LeftOut(item.name) if item.name else hosted(kind)
