"""What may be kept of a run that is given again."""

from collections.abc import Iterator, Mapping
from shutil import rmtree

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from spanmend.base import digest_of
from spanmend.errors import InputError
from spanmend.files import file_digest, write_text
from spanmend.models.exchange import read_exchanges
from spanmend.records.case_folder import RECORD, CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.records.manifest import Definition
from spanmend.records.seal import case_origin, is_sealed
from spanmend.records.trace import Attempted, read_trace
from spanmend.records.verification import Verification
from spanmend.runs.intake import content_of
from spanmend.runs.ledger import Ledger
from spanmend.runs.settings import OutputSettings
from spanmend.text import clip, name_some


def require_same(
    run: RunFolder, staging: RunFolder, now: Definition, settings: OutputSettings
) -> None:
    if differences := list(_differences(run, staging, now, settings)):
        listed = "".join(f"\n  {each}" for each in differences[:20])
        raise InputError(
            f"{run.path} holds a run that was defined otherwise, and was left as it is:{listed}\n"
            "Give the command that made it, or a new --out."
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
    for name, value in now.settings.items():
        if (then := was.settings.get(name, defaults.get(name))) != value:
            yield f"{name} was {clip(repr(then), 200)}, and is {clip(repr(value), 200)}"
    for kind, old, new in (
        ("prompt", was.prompts, now.prompts),
        ("question", was.questions, now.questions),
    ):
        yield from (f"the {kind} {name} differs" for name in _changed(old, new))
    if was.source != now.source:
        yield "it repeats the decisions of another run, or other ones of them"
    for id in (id for id, digest in now.cases.items() if was.cases.get(id, digest) != digest):
        then, given = (content_of(each.case_folder(id).case()) for each in (run, staging))
        yield f"the case {id} differs in {name_some(_changed(then, given))}"


def _changed(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def is_finished(folder: CaseFolder, key: Ed25519PublicKey) -> bool:
    """Its seal verifies, and neither it nor one of its questions met a failure."""
    if not is_sealed(folder):
        return False
    (found := Verification(key)).check_case(folder, case_origin(folder))
    if not may_be_kept(found):
        return False
    result = folder.result()
    return result.ended != "error" and not any(each.ask_again for each in result.answers.values())


def may_be_kept(found: Verification) -> bool:
    if found.signer and not found.integrity:
        raise InputError(f"{found.signer[0]}. A run has one signer: give its key with --key")
    return not found.integrity


def is_complete(run: RunFolder, key: Ed25519PublicKey) -> bool:
    (found := Verification(key)).check_run(run)
    return not (found.integrity or found.signer) and all(p.exists() for p in run.derived_files)


def unseal(run: RunFolder) -> None:
    for path in (run.path / RECORD, run.database_log, *run.derived_files):
        path.unlink(missing_ok=True)


def begin_again(folder: CaseFolder, given: CaseFolder | None = None) -> None:
    """Only the case and its requests stay. A reply that was paid for is not asked for again."""
    folder.path.mkdir(parents=True, exist_ok=True)
    (folder.path / RECORD).unlink(missing_ok=True)
    if given and given.case_file.exists():
        given.case_file.replace(folder.case_file)
    for path in set(folder.path.iterdir()) - {folder.case_file, folder.requests_file}:
        rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    whole = (each.model_dump_json() + "\n" for each in read_exchanges(folder.requests_file))
    write_text(folder.requests_file, "".join(whole))


def require_intact(run: RunFolder, staging: RunFolder, again: list[str]) -> None:
    """Sealing again must not vouch for a file that has changed, and that the input cannot mend."""
    digests = run.manifest().definition.cases
    for id in again:
        given = staging.case_folder(id).case_file.exists()
        if not given and digest_of(content_of(run.case_folder(id).case())) != digests[id]:
            raise InputError(f"the case {id} has changed since it was stored; give its file again")
    for path in run.inputs.glob("[!.]*"):
        if not (staging.inputs / path.name).exists() and file_digest(path) != path.name:
            raise InputError(f"{path} has changed since it was stored; give a new --out")


def recount(run: RunFolder, finished: list[CaseFolder]) -> None:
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
