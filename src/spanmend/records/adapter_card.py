"""spanmend.json: what an adapter was trained from. It is written last, so it marks a whole one."""

from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from spanmend.base import Model, digest_of
from spanmend.errors import InputError
from spanmend.files import file_digest, read_model

CARD = "spanmend.json"
_ADAPTER_FILES = (CARD, "adapter_config.json", "adapter_model.safetensors")


class Card(Model):
    format: Literal[1] = 1
    model: str = Field(min_length=1)
    supervision: str
    output_chars: int = Field(ge=2)
    settings: dict[str, JsonValue]
    examples: int
    too_long: int
    tokens: int
    answer_tokens: int
    """Both for one epoch."""
    losses: tuple[float, ...]
    """One for each step."""
    seconds: float
    cpu_seconds: float
    """Both since training was last resumed."""
    device: str
    versions: dict[str, str]
    tasks: tuple[str, ...]
    """The digests of the tasks that it has seen."""


def read_card(adapter: Path) -> Card:
    for name in _ADAPTER_FILES:
        if not (adapter / name).is_file():
            raise InputError(f"{adapter}: not an adapter that `train` finished (it has no {name})")
    return read_model(adapter / CARD, Card)


def adapter_digest(adapter: Path) -> str:
    read_card(adapter)
    return digest_of([file_digest(adapter / name) for name in _ADAPTER_FILES])
