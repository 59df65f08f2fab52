"""Verify a run folder, or one record, against its seals. Nothing in it is run or parsed first."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from spanmend.files import file_digest, is_litter
from spanmend.records.case_folder import RECORD, CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.records.seal import DERIVED, RUN_ORIGIN, SEALED, case_origin, shard_origin
from spanmend.records.shards import Shard
from spanmend.seal.encoding import RecordFault
from spanmend.seal.events import check_governance, count_grounded_successes
from spanmend.seal.keys import public_from_hex, public_hex
from spanmend.seal.record import Record, read_record

_LARGEST_TEXT = 256 * 1024**2
LINE_ENDS = (
    "only its line ends have changed, to CRLF. Git does that unless .gitattributes has `* -text`"
)


@dataclass
class Verification:
    """The faults under each heading, each naming its file."""

    pinned: Ed25519PublicKey | None
    integrity: list[str] = field(default_factory=list)
    signer: list[str] = field(default_factory=list)
    governance: list[str] = field(default_factory=list)
    ground_truth: list[str] = field(default_factory=list)
    signed_by: str | None = None
    records: int = 0
    successes: int = 0
    rebuilt: list[Path] = field(default_factory=list)
    """Derived files that are not as they were when sealed, so their content must be compared."""
    strays: set[str] = field(default_factory=set)
    """Those faults of integrity that name an added file, on which no result depends."""
    missing: dict[str, Path] = field(default_factory=dict)
    """Those that name a missing file, each with it."""

    def check_run(self, run: RunFolder) -> None:
        if (record := self.check_record(run.path / RECORD, RUN_ORIGIN)) is None:
            return
        sealed = _digests(record, SEALED)
        present = [run.manifest_file, run.public_key_file, *run.entries("inputs")]
        present += [run.database_log] if run.database_log.exists() else []
        for part in (*run.entries("cases"), *run.entries("shards")):
            is_sealed = (part / RECORD).relative_to(run.path).as_posix() in sealed
            present.append(part / RECORD if is_sealed else part)
        self._check_files(run.path, sealed, present, is_read=lambda path: False)
        self._check_parts(run)
        as_sealed = _digests(record, DERIVED)
        self.rebuilt = [
            path
            for path in run.derived_files
            if path.is_file() and file_digest(path) != as_sealed.get(path.name)
        ]

    def check_unfinished(self, run: RunFolder) -> None:
        """It has no record of its own yet, but its inputs are named by their digests."""
        self._check_parts(run)
        if run.manifest_file.exists() and run.manifest().finished:  # so every case was sealed
            parts = run.shards() or run.case_folders()
            unsealed = [p.path / RECORD for p in parts if not (p.path / RECORD).exists()]
            self._check_files(run.path, {str(p.relative_to(run.path)): None for p in unsealed}, [])
        self.check_inputs(run, [path.name for path in run.stored_inputs()])

    def check_inputs(self, run: RunFolder, names: Collection[str]) -> None:
        self._check_files(run.inputs, {n: n for n in names}, [run.inputs / n for n in names])

    def check_case(self, case: CaseFolder, origin: str | None = None) -> None:
        if record := self.check_record(case.path / RECORD, origin):
            self._check_files(case.path, _digests(record, SEALED), case.files(), case.is_ours)

    def check_case_alone(self, folder: CaseFolder) -> None:
        """With the files in its run's `inputs` that it names. A shard's cases name them too."""
        self.check_case(folder)
        if {*self.integrity} - self.strays:
            return
        names = set()
        for case in shard.cases() if (shard := Shard(folder.path)).file.exists() else [folder]:
            names |= {path.name for path in case.stored_case().paths().values()}
            names |= {Path(donors).name} if (donors := case.result().donors) else set()
        self.check_inputs(RunFolder(folder.path.parent.parent), names)

    def check_record(self, path: Path, origin: str | None = None) -> Record | None:
        try:
            record = read_record(path.read_bytes(), self._key_named)
        except OSError as error:
            self.integrity.append(f"{path}: {error.strerror}")
            return None
        except RecordFault as fault:
            self.integrity.append(f"{path}: {fault}")
            return None
        self.records += 1
        if origin and record.checkpoint.origin != origin:
            self.integrity.append(f"{path}: it is the record of {record.checkpoint.origin}")
        signer = record.checkpoint.signer
        self.signed_by = self.signed_by or signer
        if signer != (wanted := public_hex(self.pinned) if self.pinned else self.signed_by):
            self.signer.append(f"{path}: signed by {signer}, not by {wanted}")
        try:
            check_governance(record.events)
        except RecordFault as fault:
            self.governance.append(f"{path}: {fault}")
        try:
            self.successes += count_grounded_successes(record.events)
        except RecordFault as fault:
            self.ground_truth.append(f"{path}: {fault}")
        return record

    def _key_named(self, key_id: bytes) -> Ed25519PublicKey | None:
        """Our key ids are the keys themselves. Another producer's record needs a pinned one."""
        return public_from_hex(key_id.decode("latin-1")) or self.pinned

    def _check_parts(self, run: RunFolder) -> None:
        cases = [(path, case_origin(CaseFolder(path))) for path in run.entries("cases")]
        shards = [(path, shard_origin(Shard(path))) for path in run.entries("shards")]
        for path, origin in (*shards, *cases):
            if (path / RECORD).is_file():
                self.check_case(CaseFolder(path), origin)

    def _check_files(
        self,
        root: Path,
        sealed: Mapping[str, object],
        present: list[Path],
        is_read: Callable[[Path], bool] = lambda path: True,
    ) -> None:
        """Only files found in the folder are read, so a record cannot name one outside it."""
        found = {path.relative_to(root).as_posix(): path for path in present}
        for name in sorted(sealed.keys() | found.keys()):
            path = root / name
            if name not in sealed:
                self.integrity.append(fault := f"{path}: it was added after sealing")
                self.strays.update(() if is_read(path) else [fault])
            elif is_litter(path):
                continue
            elif name not in found or not path.is_file():
                self.integrity.append(fault := f"{path}: it is missing")
                self.missing[fault] = path
            elif how := _change(path, sealed[name]):
                self.integrity.append(f"{path}: {how}")


def derived_digests(run: RunFolder) -> dict[str, object]:
    """Those of the database and the reports as they were sealed, by name."""
    record = Verification(None).check_record(run.path / RECORD, RUN_ORIGIN)
    return _digests(record, DERIVED) if record else {}


def has_other_line_ends(path: Path, digest: object) -> bool:
    """Whether it would have this digest, but for its CRLFs."""
    if path.stat().st_size > _LARGEST_TEXT:
        return False
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() == digest


def _change(path: Path, digest: object) -> str | None:
    try:
        if file_digest(path) == digest:
            return None
    except OSError as error:
        return f"it cannot be read: {error.strerror}"
    return LINE_ENDS if has_other_line_ends(path, digest) else "it has changed since it was sealed"


def _digests(record: Record, type: str) -> dict[str, object]:
    payloads = (event.payload for event in record.events if event.type == type)
    return {str(payload.get("path")): payload.get("sha256") for payload in payloads}
