"""What may be kept of a run that is given again."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from spanmend.base import digest_of
from spanmend.errors import InputError
from spanmend.files import write_text
from spanmend.models.exchange import read_exchanges
from spanmend.records.case_folder import RECORD, CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.records.intact import examine, own_reports
from spanmend.records.ledger import Ledger
from spanmend.records.manifest import Definition, Manifest
from spanmend.records.seal import is_sealed
from spanmend.records.trace import Attempted, read_trace
from spanmend.records.verification import Verification
from spanmend.runs.intake import content_of
from spanmend.runs.mounts import changed_since
from spanmend.runs.staging import foreign_files
from spanmend.settings.base import with_no_home
from spanmend.settings.common import OutputSettings
from spanmend.text import clip, name_some


def require_same(
    run: RunFolder, staging: RunFolder, now: Definition, settings: OutputSettings
) -> None:
    if differences := list(_differences(run, staging, now, settings)):
        listed = "".join(f"\n  {each}" for each in differences[:20])
        raise InputError(
            f"{run.path} holds a run that was defined otherwise, and was left as it is:{listed}\n"
            "Give the command that made it, or a new --out. If that was this command, an upgrade "
            "may have changed what is stored of a case."
        )


def _differences(
    run: RunFolder, staging: RunFolder, now: Definition, settings: OutputSettings
) -> Iterator[str]:
    was = run.manifest().definition
    if was.flow != now.flow:
        yield f"it is a run of {was.flow}, not of {now.flow}"
        return
    # A setting that is newer than the run had its default then.
    defaults = {name: field.default for name, field in type(settings).model_fields.items()}
    stored = with_no_home(was.settings)
    for name, value in now.settings.items():
        if (then := stored.get(name, defaults.get(name))) != value:
            yield f"{name} was {clip(repr(then), 200)}, and is {clip(repr(value), 200)}"
    for kind, old, new in (
        ("prompt", was.prompts, now.prompts),
        ("question", was.questions, now.questions),
    ):
        yield from (f"the {kind} {name} differs" for name in _changed(old, new))
    if was.mounts is None:
        started, mounts = run.manifest().started, getattr(settings, "mount", ())
        changed = [mount for mount in mounts if changed_since(Path(mount), started)]
    else:
        changed = _changed(was.mounts, now.mounts or {})
    yield from (f"what {path} holds has changed" for path in changed)
    if was.source != now.source:
        yield "it repeats the decisions of another run, or other ones of them"
    for id in (id for id, digest in now.cases.items() if was.cases.get(id, digest) != digest):
        then, given = (content_of(each.case_folder(id).case()) for each in (run, staging))
        yield f"the case {id} differs in {name_some(_changed(then, given))}"


def _changed(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def same_secrets(before: Manifest | None, digests: dict[str, str]) -> dict[str, str]:
    """The digests of the run's and the input's cases together. Raises InputError if they differ."""
    earlier = before.secrets if before else {}
    if changed := [id for id, digest in digests.items() if earlier.get(id, digest) != digest]:
        raise InputError(f"a secret in the case {changed[0]} has changed; give a new --out")
    return earlier | digests


def require_untouched(run: RunFolder, key: Ed25519PrivateKey) -> Verification:
    """Raises InputError for another signer's run, and for a file that is not as we wrote it. A case
    that only lacks files is done again, since nothing is lost by that."""
    found = examine(run, key.public_key())
    if found.signer:
        raise InputError(f"{found.signer[0]}. A run has one signer: give its key with --key")
    of_cases = {f for f, path in found.missing.items() if path.parent not in (run.path, run.inputs)}
    faults = [f"{path}: spanmend did not write it" for path in foreign_files(run)]
    if faults := faults + [fault for fault in found.integrity if fault not in of_cases]:
        raise InputError(
            f"{faults[0]}.\nThe run was left as it is. Move that file away or put it back as it "
            "was, or give a new --out."
        )
    if run.manifest_file.exists():
        own_reports(run)
    return found


def is_whole(folder: CaseFolder, found: Verification) -> bool:
    """A whole case is sealed, and lacks no file."""
    return is_sealed(folder) and not any(folder.path in p.parents for p in found.missing.values())


def is_finished(folder: CaseFolder, found: Verification) -> bool:
    """A finished case is whole, and neither it nor one of its questions met a failure."""
    return is_whole(folder, found) and not folder.result().met_a_failure


def is_complete(run: RunFolder) -> bool:
    return all(path.exists() for path in (run.path / RECORD, *run.derived_files))


def reopen(run: RunFolder, staging: RunFolder, again: list[str]) -> None:
    """Unseal a run, and clear the cases that are to be done again."""
    _require_mendable(run, staging, again)
    unseal(run)
    for id in again:
        begin_again(run.case_folder(id), staging.case_folder(id))
    finished = run.manifest().definition.cases.keys() - {*again}
    _recount(run, [*map(run.case_folder, finished)])


def unseal(run: RunFolder) -> None:
    """The record goes last, since it shows that the reports are ours."""
    for path in (*run.derived_files, run.path / RECORD):
        path.unlink(missing_ok=True)


def begin_again(folder: CaseFolder, given: CaseFolder | None = None) -> None:
    """Remove all but the case and its requests, so that no paid reply is asked for again."""
    folder.path.mkdir(parents=True, exist_ok=True)
    folder.remove(folder.case_file, folder.requests_file)
    if given and given.case_file.exists():
        given.case_file.replace(folder.case_file)
    whole = (each.model_dump_json() + "\n" for each in read_exchanges(folder.requests_file))
    write_text(folder.requests_file, "".join(whole))


def _require_mendable(run: RunFolder, staging: RunFolder, again: list[str]) -> None:
    """Sealing must not vouch for a case that has changed, and that the input does not give anew."""
    digests = run.manifest().definition.cases
    for id in again:
        given = staging.case_folder(id).case_file.exists()
        if not given and digest_of(content_of(run.case_folder(id).case())) != digests[id]:
            raise InputError(f"the case {id} has changed since it was stored; give its file again")


def _recount(run: RunFolder, finished: list[CaseFolder]) -> None:
    """What the finished cases spent counts against the run's caps. The others spend theirs anew."""
    (ledger := Ledger(run.path)).remove()
    with ledger.spent() as spent:
        for folder in finished:
            unusable = sum(tried.ended == "unusable" for tried in folder.trail.read())
            entries = read_trace(folder.trace_file)
            spent.attempts += unusable + sum(isinstance(each, Attempted) for each in entries)
            for exchange in read_exchanges(folder.requests_file):
                spent.tokens += exchange.tokens
                spent.cost += (exchange.reply and exchange.reply.cost) or 0
