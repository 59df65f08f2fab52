"""Ed25519 keys: private ones as PEM, public ones as hex."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from platformdirs import user_config_path

from spanmend.errors import InputError


def _own_key_path() -> Path:
    return user_config_path("spanmend") / "signing-key.pem"


def is_own_key(public: str | None) -> bool:
    """Whether this is the user's own public key, in hex. No key is made to find out."""
    with suppress(OSError, InputError):
        return public == public_hex(from_pem(_own_key_path().read_bytes(), "").public_key())
    return False


def own_key_file() -> Path:
    """Made on first use. Of two runs that both make one, the first wins and both use it."""
    path = _own_key_path()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent) as draft:  # mode 0600
            draft.write(to_pem(Ed25519PrivateKey.generate()))
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                path.hardlink_to(draft.name)
    return path


def to_pem(key: Ed25519PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def from_pem(pem: bytes, where: str) -> Ed25519PrivateKey:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := serialization.load_pem_private_key(pem, None), Ed25519PrivateKey):
            return key
    raise InputError(
        f"{where}: not an unencrypted Ed25519 private key in PEM form. "
        "`openssl genpkey -algorithm ed25519` makes one"
    )


def public_hex(key: Ed25519PublicKey) -> str:
    return key.public_bytes_raw().hex()


def public_from_hex(text: str) -> Ed25519PublicKey | None:
    try:
        return Ed25519PublicKey.from_public_bytes(bytes.fromhex(text))
    except ValueError:
        return None
