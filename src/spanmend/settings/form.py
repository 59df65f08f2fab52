"""The order in which `--help` and Prefect's form show the fields of a settings model."""

import inspect
from typing import Any

from pydantic import BaseModel

_OFTEN_SET = ("out", "verify", "model_block", "sandbox_block")


def panels_of(kind: type[BaseModel]) -> dict[str, list[str]]:
    """List the fields under the heading of the group that declares each, the flow's own first."""
    heading_of: dict[str, str] = {}
    for group in kind.__mro__:
        for name in inspect.get_annotations(group):
            if name in kind.model_fields:
                heading_of.setdefault(name, getattr(group, "panel", ""))
    panels: dict[str, list[str]] = {}
    for name, heading in heading_of.items():
        panels.setdefault(heading, []).append(name)
    return {at: sorted(names, key=lambda n: n.endswith("_block")) for at, names in panels.items()}


def as_form(schema: dict[str, Any], kind: type[BaseModel]) -> None:
    """Make a good form of the model's JSON schema. What the model accepts stays the same."""
    fields = schema["properties"]

    def rank(name: str) -> tuple[bool, bool]:
        optional = not kind.model_fields[name].is_required()
        return optional, optional and name not in _OFTEN_SET

    by_panel = (name for names in panels_of(kind).values() for name in names)
    for position, name in enumerate(sorted(by_panel, key=rank)):
        fields[name]["position"] = position
        # One box that may stay empty, and not a tab for each type. Prefect still lets null
        # pass, but only where no default is stated.
        if fields[name].get("anyOf", [])[1:] == [{"type": "null"}]:
            fields[name].update(fields[name].pop("anyOf")[0])
            fields[name].pop("default", None)
