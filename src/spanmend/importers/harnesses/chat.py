"""The parts that chat APIs have in common."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, model_validator

from spanmend.importers.protocol import Part
from spanmend.importers.recording import exit_code_of

LOST_CALL = "result without its call"
"""Names what is left out when a log has a result, and lacks the call that it answers."""


class Row(Part):
    """A part that may have gone through a table, which gives every absent field as null."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return fields


def unpacked(value: Any) -> Any:
    """Gives the value that a text holds as JSON, or None. Any other value is given as it is."""
    with suppress(ValueError):
        return json.loads(value) if isinstance(value, str) else value
    return None


def seconds_of(timestamp: Any) -> float | None:
    """Gives the seconds since 1970 of a time in ISO 8601, and None for anything else."""
    with suppress(TypeError, ValueError, OverflowError, OSError):
        seconds = datetime.fromisoformat(timestamp).timestamp()
        return seconds if 0 <= seconds < 2**37 else None  # so that any zone can show it
    return None


def _joined(content: Any) -> Any:
    if isinstance(content, list):
        texts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "".join(text for text in texts if isinstance(text, str))
    return "" if content is None else content


def _parsed(arguments: Any) -> Any:
    return fields if isinstance(fields := unpacked(arguments), dict) else {}


Content = Annotated[str, BeforeValidator(_joined)]
"""A message's text, whether it was given as text, as a list of parts, or not at all."""

ExitCode = Annotated[int | None, BeforeValidator(exit_code_of)]

Arguments = Annotated[dict[str, Any], BeforeValidator(_parsed)]
"""A call's arguments. Empty where the model wrote no JSON object, which is no fault of the log."""
