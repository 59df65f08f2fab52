"""A tau2 world's databases, record by record."""

from collections.abc import Iterator
from typing import Any

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from spanmend.environments.tau2.tables import CopyOnReadTable
from spanmend.environments.tool_calls import Record

_IDS = ("reservation_id", "order_id", "line_id", "bill_id", "user_id", "customer_id")
"""The most particular come first. A payment's id names no record."""


def record_named_by(arguments: dict[str, JsonValue]) -> str | None:
    return next((f"{name} {arguments[name]}" for name in _IDS if name in arguments), None)


def records_in(name: str, part: Any) -> Iterator[tuple[str, Record]]:
    """Of a table, give the records that have changed. Telecom's small parts are given whole."""
    if isinstance(part, CopyOnReadTable):
        for key in (*part.own, *part.removed):
            versions = part.shared.records.get(key), part.own.get(key)
            yield f"{name}.{key}", Record(*map(to_jsonable_python, versions))
    else:
        yield name, Record(None, to_jsonable_python(part))
