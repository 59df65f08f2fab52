"""Where a run's keys come from. Each process fetches its own; none is stored or passed along."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import SecretStr

from spanmend.errors import InputError, SpanmendError
from spanmend.models.endpoint import key_from_environment
from spanmend.seal.keys import from_pem, own_key_file
from spanmend.settings.common import OutputSettings
from spanmend.settings.flows import Settings


def api_key_from_variable(settings: Settings) -> SecretStr:
    return key_from_environment(settings.api_key_env, settings.base_url)


def signing_key_from_file(settings: OutputSettings) -> Ed25519PrivateKey:
    try:
        path = Path(settings.key) if settings.key else own_key_file()
        return from_pem(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"the signing key {error.filename}: {error.strerror}; see --key") from None


def _no_signing_key(settings: OutputSettings) -> NoReturn:
    raise SpanmendError("the signing key stays with the flow")


@dataclass(frozen=True)
class Vault:
    api_key: Callable[[Settings], SecretStr] = api_key_from_variable
    signing_key: Callable[[OutputSettings], Ed25519PrivateKey] = signing_key_from_file

    def without_signing_key(self) -> Self:
        return replace(self, signing_key=_no_signing_key)
