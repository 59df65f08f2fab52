"""Apply the blocks that a flow's settings name."""

from pathlib import Path
from typing import TypeVar, cast

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from prefect.blocks.core import Block
from pydantic import SecretStr, ValidationError

from spanmend.blocks.model_endpoint import ModelEndpoint
from spanmend.blocks.run_store import RunStore
from spanmend.blocks.sandbox import Sandbox
from spanmend.blocks.signing_key import SigningKey
from spanmend.errors import InputError, describe_invalid
from spanmend.runs.holding import DEFAULT_STORE
from spanmend.seal.keys import from_pem
from spanmend.settings.common import OutputSettings, SandboxBlockSettings
from spanmend.settings.flows import Settings
from spanmend.settings.vault import Vault, api_key_from_variable, signing_key_from_file

B = TypeVar("B", bound=Block)
S = TypeVar("S", bound=SandboxBlockSettings)


def with_blocks(settings: Settings) -> Settings:
    """With all that the blocks say, except keys."""
    return _with_model_block(with_sandbox_block(settings))


def _api_key(settings: Settings) -> SecretStr:
    if settings.model_block and (key := _load(ModelEndpoint, settings.model_block).api_key):
        return key
    return api_key_from_variable(settings)


def _signing_key(settings: OutputSettings) -> Ed25519PrivateKey:
    if not settings.key_block:
        return signing_key_from_file(settings)
    if settings.key:
        raise InputError("give --key or --key-block, not both")
    pem = _load(SigningKey, settings.key_block).pem.get_secret_value()
    return from_pem(pem.encode(), f"the block {settings.key_block}")


VAULT = Vault(_api_key, _signing_key)


def _with_model_block(settings: Settings) -> Settings:
    if not settings.model_block:
        return settings
    if settings.base_url:
        raise InputError("a block's key goes only to the block's own address; drop --base-url")
    block = _load(ModelEndpoint, settings.model_block)
    return settings.model_copy(
        update={"model": settings.model or block.model, "base_url": block.base_url}
    )


def with_sandbox_block(settings: S) -> S:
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


def run_store(settings: OutputSettings) -> Path:
    if not settings.run_store_block:
        return DEFAULT_STORE
    return Path(_load(RunStore, settings.run_store_block).folder).expanduser()


def _load(kind: type[B], name: str) -> B:
    block = f"{kind.get_block_type_name()} block {name!r}"
    try:
        return cast(B, kind.load(name))
    except ValueError:
        raise InputError(f"Prefect has no {block}") from None
    except RuntimeError as error:
        if not isinstance(error.__cause__, ValidationError):
            raise
        field, _, problem = describe_invalid(error.__cause__).partition(": ")
        title = field.replace("_", " ").title()  # as the form has it
        raise InputError(f"the {block} must be edited: {title}: {problem}") from None
