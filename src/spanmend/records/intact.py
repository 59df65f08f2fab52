"""What the commands that read or resume a run require of it first."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from spanmend.errors import InputError
from spanmend.importers.inputs import is_run
from spanmend.own_files import OwnFiles
from spanmend.records.case_folder import RECORD, CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.records.verification import Verification, derived_digests


def examine(run: RunFolder, key: Ed25519PublicKey | None = None) -> Verification:
    """Of a run that has not finished, it checks the cases that have."""
    found = Verification(key)
    if (run.path / RECORD).exists():
        found.check_run(run)
    else:
        found.check_unfinished(run)
    return found


def require_intact(run: RunFolder) -> Verification:
    """Raises InputError unless all that is sealed verifies. Notes beside it do no harm."""
    return _without_faults(examine(run))


def require_intact_case(case: CaseFolder) -> None:
    if (case.path / RECORD).exists():
        (found := Verification(None)).check_case_alone(case)
        _without_faults(found)


def require_intact_input(path: Path) -> None:
    """A new run must not vouch for what has changed in the run that it takes its cases from."""
    folder = path.parent if path.name == "case.json" else path
    if is_run(path):
        require_intact(RunFolder(path))
    elif (folder.resolve().parent.parent / "run.json").is_file():
        require_intact_case(CaseFolder(folder.resolve()))


def own_reports(run: RunFolder) -> OwnFiles:
    """Raises InputError if a user has changed the database or a report, which would be lost."""
    own = OwnFiles(run.path, derived_digests(run))
    own.require_unchanged([*run.derived_files, run.database_log])
    return own


def _without_faults(found: Verification) -> Verification:
    harmful = [fault for fault in found.integrity if fault not in found.strays]
    if faults := harmful + found.signer:
        raise InputError(f"{faults[0]}. Only a run whose seals verify is used")
    return found
