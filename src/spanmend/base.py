"""The base of every model that crosses a file or process boundary."""

import hashlib
import json

from pydantic import BaseModel, ConfigDict, JsonValue


class Model(BaseModel):
    """Frozen, and refuses unknown fields so that a misspelt one is never silently ignored."""

    # Any length limit makes pydantic refuse lone surrogates, which could not be written as JSON.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_min_length=0)


def digest_of(value: JsonValue) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
