"""Apply the blocks that a flow's settings name."""

from pathlib import Path
from typing import TypeVar, cast

from prefect.blocks.core import Block
from pydantic import SecretStr

from spanmend.blocks.model_endpoint import ModelEndpoint
from spanmend.blocks.run_store import RunStore
from spanmend.blocks.sandbox import Sandbox
from spanmend.errors import InputError
from spanmend.runs.model_access import key_from_variable
from spanmend.runs.opening import DEFAULT_STORE
from spanmend.runs.settings import AttemptSettings, ReplaySettings

B = TypeVar("B", bound=Block)


def with_blocks(settings: ReplaySettings) -> ReplaySettings:
    """With all that the blocks say, except the key."""
    return _with_model_block(_with_sandbox_block(settings))


def api_key(settings: AttemptSettings) -> SecretStr:
    if settings.model_block and (key := _load(ModelEndpoint, settings.model_block).api_key):
        return key
    return key_from_variable(settings)


def _with_model_block(settings: ReplaySettings) -> ReplaySettings:
    if not isinstance(settings, AttemptSettings) or not settings.model_block:
        return settings
    if settings.base_url:
        raise InputError("a block's key goes only to the block's own address; drop --base-url")
    block = _load(ModelEndpoint, settings.model_block)
    return settings.model_copy(
        update={"model": settings.model or block.model, "base_url": block.base_url}
    )


def _with_sandbox_block(settings: ReplaySettings) -> ReplaySettings:
    """What the block grants is added to what the settings grant."""
    if not settings.sandbox_block:
        return settings
    block = _load(Sandbox, settings.sandbox_block)
    return settings.model_copy(
        update={
            "sandbox": block.sandbox if settings.sandbox == "auto" else settings.sandbox,
            "allow_network": settings.allow_network or block.allow_network,
            "mount": [*block.mount, *settings.mount],
        }
    )


def run_store(settings: ReplaySettings) -> Path:
    if not settings.run_store_block:
        return DEFAULT_STORE
    return Path(_load(RunStore, settings.run_store_block).folder).expanduser()


def _load(kind: type[B], name: str) -> B:
    try:
        return cast(B, kind.load(name))
    except ValueError:
        raise InputError(f"Prefect has no {kind.get_block_type_name()} block {name!r}") from None
