"""A record: events, their Merkle root, and a signed checkpoint of that root."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import cbor2
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from spanmend.seal.encoding import RecordFault, decode, encode
from spanmend.seal.events import Event, read_events
from spanmend.seal.keys import public_hex

_COSE_SIGN1 = 18
_ALGORITHM, _CONTENT_TYPE, _KEY_ID = 1, 3, 4
_ED25519 = -19
_CHECKPOINT = "application/vnd.provetrail.checkpoint+cbor"

Keyring = Callable[[bytes], Ed25519PublicKey | None]
"""The key that a key id stands for, if it is one to accept."""


@dataclass(frozen=True)
class Checkpoint:
    root: bytes
    size: int
    origin: str
    signer: str
    """The public key, in hex."""


@dataclass(frozen=True)
class Record:
    events: list[Event]
    checkpoint: Checkpoint


def write_record(events: Iterable[Event], origin: str, key: Ed25519PrivateKey) -> bytes:
    """The key id is the public key in hex."""
    carried = [event.encoded() for event in events]
    protected = _protected(public_hex(key.public_key()).encode())
    payload = encode({"root": _root(carried), "size": len(carried), "origin": origin})
    message = [protected, {}, payload, key.sign(_to_be_signed(protected, payload))]
    return encode({"events": carried, "checkpoint": encode(cbor2.CBORTag(_COSE_SIGN1, message))})


def read_record(data: bytes, keyring: Keyring) -> Record:
    """Raises a Fault unless it is whole, in order, and signed by a key of the keyring."""
    match decode(data, "record.decode"):
        case {"events": [*carried], "checkpoint": bytes(signed)} if all(
            type(event) is bytes for event in carried
        ):
            if encode({"events": carried, "checkpoint": signed}) != data:
                raise RecordFault("record.non_canonical", "not the canonical form of a record")
        case _:
            raise RecordFault("record.decode", "not a record")
    if not carried:
        raise RecordFault("record.empty", "the record has no events")
    checkpoint = read_checkpoint(signed, keyring)
    if checkpoint.size != len(carried):
        raise RecordFault(
            "record.size_mismatch", f"{checkpoint.size} events were signed, not {len(carried)}"
        )
    if checkpoint.root != _root(carried):
        raise RecordFault("record.root_mismatch", "the events are not the ones that were signed")
    return Record(read_events(carried), checkpoint)


def read_checkpoint(data: bytes, keyring: Keyring) -> Checkpoint:
    protected, payload, signature = _cose_parts(data)
    header = decode(protected, "sign.signature_invalid")
    if not isinstance(header, dict) or header.get(_CONTENT_TYPE) != _CHECKPOINT:
        raise RecordFault("sign.bad_content_type", "the signed message is no checkpoint")
    key_id = header.get(_KEY_ID)
    if type(key_id) is not bytes or (key := keyring(key_id)) is None:
        raise RecordFault("sign.unknown_key", "it is signed by another key")
    if protected != _protected(key_id):
        raise RecordFault("sign.signature_invalid", "the signature's header is not Provetrail's")
    try:
        key.verify(signature, _to_be_signed(protected, payload))
    except InvalidSignature:
        raise RecordFault("sign.signature_invalid", "the signature is wrong") from None
    match decode(payload, "sign.checkpoint_decode"):
        case {"root": bytes(root), "size": int(size), "origin": str(origin)} if (
            len(root) == 32
            and encode({"root": root, "size": abs(size), "origin": origin}) == payload
        ):
            return Checkpoint(root, size, origin, public_hex(key))
    raise RecordFault("sign.checkpoint_decode", "the signed payload is no checkpoint")


def _cose_parts(data: bytes) -> tuple[bytes, bytes, bytes]:
    tagged = decode(data, "sign.signature_invalid")
    match tagged.value if isinstance(tagged, cbor2.CBORTag) else None:
        case [bytes(protected), _, bytes(payload), bytes(signature)]:
            if encode(cbor2.CBORTag(_COSE_SIGN1, [protected, {}, payload, signature])) == data:
                return protected, payload, signature
    raise RecordFault("sign.signature_invalid", "the checkpoint is no canonical COSE_Sign1")


def _protected(key_id: bytes) -> bytes:
    return encode({_ALGORITHM: _ED25519, _CONTENT_TYPE: _CHECKPOINT, _KEY_ID: key_id})


def _to_be_signed(protected: bytes, payload: bytes) -> bytes:
    return encode(["Signature1", protected, b"", payload])


def _root(carried: Sequence[bytes]) -> bytes:
    """RFC 6962's tree, built from the leaves up: a node with no partner moves up as it is."""
    level = [
        hashlib.sha256(b"\0provetrail/event/v1\n" + len(each).to_bytes(8) + each).digest()
        for each in carried
    ]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        joined = [hashlib.sha256(b"\1" + left + right).digest() for left, right in pairs]
        level = joined + level[2 * len(joined) :]
    return level[0]
