"""The Signing Key block."""

from prefect.blocks.core import Block
from pydantic import Field, SecretStr


class SigningKey(Block):
    """The key with which spanmend seals its runs."""

    _block_type_name = "spanmend Signing Key"
    _block_type_slug = "spanmend-signing-key"

    pem: SecretStr = Field(description="An unencrypted Ed25519 private key, in PEM form.")
