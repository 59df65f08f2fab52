"""Make a good form of a settings model's JSON schema. What the model accepts stays the same."""

from typing import Any

from pydantic import BaseModel

_OFTEN_SET = ("out", "verify", "model_block", "sandbox_block")


def as_form(schema: dict[str, Any], kind: type[BaseModel]) -> None:
    """What is required comes first, and what every flow has comes last."""
    fields = schema["properties"]
    bases = [base.model_fields for base in kind.__mro__[:-2] if issubclass(base, BaseModel)]

    def rank(name: str) -> tuple[bool, bool, int]:
        optional = not kind.model_fields[name].is_required()
        return optional, optional and name not in _OFTEN_SET, sum(name in base for base in bases)

    for position, name in enumerate(sorted(fields, key=rank)):
        fields[name]["position"] = position
        # One box that may stay empty, and not a tab for each type. Prefect still lets null
        # pass, but only where no default is stated.
        if fields[name].get("anyOf", [])[1:] == [{"type": "null"}]:
            fields[name].update(fields[name].pop("anyOf")[0])
            fields[name].pop("default", None)
