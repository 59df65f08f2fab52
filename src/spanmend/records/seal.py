"""record.cbor: a case's or a run's events, and the digest of each of its files, signed."""

import time
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from spanmend.files import file_digest, replacing, write_model, write_text
from spanmend.own_files import LISTING
from spanmend.records.case_events import EventDraft, case_events
from spanmend.records.case_folder import RECORD, CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.records.result import Result
from spanmend.records.shards import Shard
from spanmend.seal.encoding import PROVETRAIL_VERSION
from spanmend.seal.events import Event
from spanmend.seal.keys import public_hex
from spanmend.seal.record import write_record

SEALED, DERIVED = "file.sealed", "file.derived"
RUN_ORIGIN = "spanmend/run"


def case_origin(folder: CaseFolder) -> str:
    return f"spanmend/case/{folder.path.name}"


def seal_case(folder: CaseFolder, result: Result, key: Ed25519PrivateKey) -> None:
    write_model(folder.result_file, result)
    files = _file_events(SEALED, folder.path, folder.files())
    _write(folder.path, case_origin(folder), chain(case_events(folder, result), files), key)


def shard_origin(shard: Shard) -> str:
    return f"spanmend/shard/{shard.path.name}"


def seal_shard(shard: Shard, confirmed: Iterable[str], key: Ed25519PrivateKey) -> None:
    """`confirmed` are the cases whose repairs passed a check as the shard was made."""
    drafts = [*_file_events(SEALED, shard.path, [shard.file])]
    for check, id in enumerate(confirmed, 1):
        drafts.append(EventDraft("check.recorded", {"check": check, "passed": True, "id": id}))
        drafts.append(EventDraft("outcome.recorded", {"result": "success", "check": check}))
    _write(shard.path, shard_origin(shard), drafts, key)


def is_sealed(folder: CaseFolder) -> bool:
    return (folder.path / RECORD).is_file()


def seal_run(run: RunFolder, key: Ed25519PrivateKey) -> None:
    """The derived files may be rebuilt later. Their digests only spare `verify` doing so."""
    write_text(run.public_key_file, public_hex(key.public_key()) + "\n")
    manifest = run.manifest()
    parts = run.shards() or run.case_folders()
    cases = (part.path / RECORD for part in parts)
    sealed = (run.manifest_file, run.public_key_file, *run.entries("inputs"), *cases)
    drafts = chain(
        [EventDraft("run.opened", {"definition_hash": manifest.definition_hash})],
        _file_events(SEALED, run.path, sealed),
        _file_events(DERIVED, run.path, run.derived_files),
    )
    _write(run.path, RUN_ORIGIN, drafts, key)
    (run.path / LISTING).unlink(missing_ok=True)  # the record lists them now


def _file_events(type: str, root: Path, files: Iterable[Path]) -> Iterable[EventDraft]:
    for file in files:
        yield EventDraft(
            type, {"path": file.relative_to(root).as_posix(), "sha256": file_digest(file)}
        )


def _write(folder: Path, origin: str, drafts: Iterable[EventDraft], key: Ed25519PrivateKey) -> None:
    now = time.time_ns()
    first = EventDraft("record.opened", {"provetrail": PROVETRAIL_VERSION, "format": 1})
    events = (
        Event(stream=origin, seq=seq, time=now, schema_version=1, **each._asdict())
        for seq, each in enumerate(chain([first], drafts), 1)
    )
    with replacing(folder / RECORD) as draft:
        draft.write_bytes(write_record(events, origin, key))
