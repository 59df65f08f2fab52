"""The order in which `--help` and Prefect's form show the fields of a settings model."""

import inspect
import re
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


def in_a_forms_words(text: str, kind: type[BaseModel], typed: str = "") -> str:
    """Put a field's title for each flag that stands for one, unless the user has `typed` it."""

    def title(flag: re.Match[str]) -> str:
        field = kind.model_fields.get(name := flag[1].replace("-", "_"))
        if field is None or flag[0] in typed:
            return flag[0]
        return field.title or name.replace("_", " ").title()

    return re.sub(r"(?<![\w-])--([a-z]+(?:-[a-z]+)*)", title, text)


def as_form(schema: dict[str, Any], kind: type[BaseModel]) -> None:
    """Make a good form of the model's JSON schema. What the model accepts stays the same."""
    fields = schema["properties"]

    def rank(name: str) -> tuple[bool, bool]:
        optional = name != "inputs" and not kind.model_fields[name].is_required()
        return optional, optional and name not in _OFTEN_SET

    by_panel = (name for names in panels_of(kind).values() for name in names)
    for position, name in enumerate(sorted(by_panel, key=rank)):
        fields[name]["position"] = position
        if description := fields[name].get("description"):
            fields[name]["description"] = in_a_forms_words(description, kind)
        # One box that may stay empty, and not a tab for each type. Prefect still lets null
        # pass, but only where no default is stated.
        if fields[name].get("anyOf", [])[1:] == [{"type": "null"}]:
            fields[name].update(fields[name].pop("anyOf")[0])
            fields[name].pop("default", None)
