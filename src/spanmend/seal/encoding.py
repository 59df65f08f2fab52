"""Deterministic CBOR, and the faults that Provetrail names."""

import io
from typing import Any

import cbor2

PROVETRAIL_VERSION = "0.1.0-draft"


class RecordFault(Exception):
    """`code` is one of Provetrail's failure codes."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(f"{detail} ({code})")
        self.code = code


def encode(value: Any) -> bytes:
    """cbor2 sorts keys by length first. For text keys and small numbers that is bytewise too."""
    return cbor2.dumps(value, canonical=True)


def decode(data: bytes, code: str | None = None) -> Any:
    """Raises a Fault with `code`, or else with the `enc.` code of the rule that was broken."""
    stream = io.BytesIO(data)
    try:
        decoder = cbor2.CBORDecoder(stream, allow_indefinite=False, allow_duplicate_keys=False)
        value = decoder.decode()
    except cbor2.CBORError as error:
        raise RecordFault(code or _rule_broken(data), f"not strict CBOR: {error}") from None
    if stream.tell() != len(data):
        raise RecordFault(code or "enc.trailing_bytes", "bytes follow the CBOR value")
    return value


def _rule_broken(data: bytes) -> str:
    """Lifts one rule after another, until the bytes decode."""
    options: dict[str, Any] = {"allow_indefinite": False, "allow_duplicate_keys": False}
    for code, option, lenient in (
        ("enc.indefinite_length", "allow_indefinite", True),
        ("enc.duplicate_map_key", "allow_duplicate_keys", True),
        ("enc.invalid_utf8", "str_errors", "replace"),
    ):
        options[option] = lenient
        try:
            cbor2.loads(data, **options)
        except cbor2.CBORError:
            continue
        return code
    return "enc.decode"
