"""What spanmend's blocks have in common."""

from typing import Any

from prefect.blocks.core import Block
from pydantic import ConfigDict, field_validator

from spanmend.settings.base import as_typed


class TypedBlock(Block):
    """A block whose fields someone has typed into Prefect's form."""

    model_config = ConfigDict(hide_input_in_errors=True)  # a refused value may hold a key

    @field_validator("*", mode="before")
    @classmethod
    def _without_line_ends(cls, value: Any) -> Any:
        return as_typed(value)
