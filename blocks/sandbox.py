"""The Sandbox block."""

from pydantic import Field

from spanmend.blocks.typed import TypedBlock
from spanmend.sandboxes.protocol import Backend


class Sandbox(TypedBlock):
    """Where spanmend runs commands, and what the operator grants them."""

    _block_type_name = "spanmend Sandbox"
    _block_type_slug = "spanmend-sandbox"

    sandbox: Backend = "auto"
    allow_network: bool = Field(False, description="Grant the network to cases that ask for it.")
    mount: list[str] = Field([], description="Host folders to show read-only in the sandbox.")
