"""All that `verify` checks: the seals, the derived files and, if asked, the repairs themselves."""

from pathlib import Path

from pydantic import computed_field

from spanmend.base import Model
from spanmend.errors import InputError
from spanmend.records.case_folder import RECORD, CaseFolder
from spanmend.records.folder import RunFolder, refuse_an_archive
from spanmend.records.verification import Verification
from spanmend.reexecution import successes
from spanmend.reexecution.reopening import SealedRun
from spanmend.reexecution.successes import ReExecuted
from spanmend.reports.agreement import disagreements
from spanmend.seal.keys import is_own_key, public_from_hex
from spanmend.settings.common import SandboxSettings


class Verified(Model):
    faults: dict[str, list[str]]
    """Under `integrity`, `signer`, `governance`, `ground_truth` and `re_execution`."""
    signed_by: str | None
    pinned: bool
    own_key: bool
    """Whether it is signed with the key of the user who verifies it."""
    records: int
    successes: int
    re_executed: tuple[ReExecuted, ...] | None
    """None if it was not asked for, or the seal does not hold."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not any(self.faults.values())

    def __bool__(self) -> bool:
        return self.ok


def verify_path(
    path: Path, public_key: str | None, re_execute: bool, grants: SandboxSettings
) -> Verified:
    """`path` is a run folder, a case's folder, or one record."""
    found, done = _check_seals(path, public_key, re_execute), None
    if re_execute and not (found.integrity or found.signer):
        done = tuple(successes.re_execute(SealedRun(RunFolder(path), grants)))
    own_key, held = is_own_key(found.signed_by), done and not any(each.fault for each in done)
    if found.signed_by and not (found.pinned or own_key or held or found.signer):
        found.signer.append(
            f"{found.signed_by} is not your key, and anyone can edit a run and sign it again. "
            "Get the signer's key and give it as --public-key"
            + ("" if re_execute else ", or add --re-execute")
        )
    return Verified(
        faults={
            "integrity": found.integrity,
            "signer": found.signer,
            "governance": found.governance,
            "ground_truth": found.ground_truth,
            "re_execution": [f"{each.id}: {each.fault}" for each in done or () if each.fault],
        },
        signed_by=found.signed_by,
        pinned=found.pinned is not None,
        own_key=own_key,
        records=found.records,
        successes=found.successes,
        re_executed=done,
    )


def _check_seals(path: Path, public_key: str | None, needs_a_run: bool) -> Verification:
    pinned = None if public_key is None else public_from_hex(public_key)
    if public_key is not None and pinned is None:
        raise InputError("--public-key takes the 64 hex digits of a key, as in a run's key.pub")
    refuse_an_archive(path)
    found, run = Verification(pinned), RunFolder(path)
    if (path / "cases").is_dir() or run.manifest_file.exists():
        found.check_run(run)
        if not found.integrity:
            found.integrity += disagreements(run, found.rebuilt)
    elif needs_a_run:
        raise InputError(f"{path}: --re-execute needs a whole run folder")
    elif (path / RECORD).exists():
        found.check_case_alone(CaseFolder(path.resolve()))
    elif path.is_file():
        found.check_record(path)
    else:
        raise InputError(f"{path}: neither a run folder, a case's folder nor a record")
    return found
