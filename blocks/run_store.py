"""The Run Store block."""

from pydantic import Field

from spanmend.blocks.typed import TypedBlock


class RunStore(TypedBlock):
    """The folder under which spanmend makes a new folder for each run that names no `out`."""

    _block_type_name = "spanmend Run Store"
    _block_type_slug = "spanmend-run-store"

    folder: str = Field(min_length=1, description="A folder on the machine that runs the flow.")
