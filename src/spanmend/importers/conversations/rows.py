"""Logs in which a run is a list of messages, or an object that holds such a list."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from spanmend.cases.case import Case
from spanmend.importers.conversations.conversation import Conversation, Event, Said
from spanmend.importers.harnesses.toolbox import fields_of, text_of
from spanmend.importers.protocol import Log, Rejected
from spanmend.importers.recording import or_rejected

_PROMPTS = ("system", "instructions")
_NO_METADATA = {
    *_PROMPTS,
    "messages",
    "trajectory",
    "items",
    "input",
    "output",
    "tools",
    "functions",
    "response",
    "metadata",
}

Reader = Callable[[Any], Iterable[Event]]
"""It gives the events of one run, and may raise InputError or ValidationError."""


def cases_of_rows(log: Log, rows: list[Any], read: Reader) -> Iterator[Case | Rejected]:
    for number, row in enumerate(rows, 1):
        where = f"{log.where}, run {number}" if len(rows) > 1 else log.where
        yield or_rejected(where, partial(_case, log, row, number * (len(rows) > 1), read))


def _case(log: Log, row: Any, number: int, read: Reader) -> Case:
    """A file of one run gives it its name. Every other field beside the messages is metadata."""
    fields = fields_of(row)
    metadata = {name: value for name, value in fields.items() if name not in _NO_METADATA}
    metadata |= fields_of(fields.get("metadata"))
    line = log.where.removeprefix(str(log.path)).rpartition(" ")[2]
    place = "-".join(str(each) for each in (line, number) if each)
    id = str(metadata.get("id") or f"{log.name}-{place}") if place else log.name
    tools = fields.get("tools") or fields.get("functions")
    declared = tools if isinstance(tools, list) else []
    prompts = [Said("system", text) for name in _PROMPTS if (text := text_of(fields.get(name)))]
    model = text_of(fields.get("model")) or None
    return Conversation(id, [*prompts, *read(row)], declared, metadata, model).case()
