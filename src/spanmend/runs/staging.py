"""Take hold of a run folder, and keep new input aside until it is known to fit."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import rmtree

from spanmend.errors import InputError
from spanmend.files import drafted_name, is_litter
from spanmend.own_files import LISTING
from spanmend.records.case_folder import RECORD, CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.records.locks import sole_writer

STAGING = ".spanmend-staging"


def require_usable(path: Path) -> None:
    """New, empty, a run, or what was left by a run that was killed as it read its input."""
    is_ours = (path / STAGING).is_dir() or (
        (path / "cases").is_dir() and (path / "run.json").exists()
    )
    if path.is_file() or not (is_ours or all(map(is_litter, path.glob("*")))):
        raise InputError(f"{path} is no run and is not empty; give --out a new or empty folder")


@contextmanager
def held(path: Path) -> Iterator[RunFolder]:
    """If the block fails before there is a run.json, every folder made here goes again."""
    require_usable(path)
    path = path.resolve()
    new = [folder for folder in (path, *path.parents) if not folder.exists()]
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
        if not (path / "run.json").exists():
            path.chmod(0o700)
    except OSError as error:
        raise InputError(f"cannot make the run folder {path}: {error.strerror}") from None
    with sole_writer(run := RunFolder(path)):
        try:
            yield run
        finally:
            if not run.manifest_file.exists():
                made = (
                    () if any(foreign_files(run)) else (path / "cases", run.inputs, path / STAGING)
                )
                for folder in made:
                    rmtree(folder, ignore_errors=True)
                with suppress(OSError):
                    for folder in new:
                        folder.rmdir()


@contextmanager
def staged(run: RunFolder) -> Iterator[RunFolder]:
    """A run folder of its own, inside this one."""
    staging = RunFolder(run.path / STAGING)
    for part in (staging.path / "cases", staging.inputs):
        rmtree(part, ignore_errors=True)
    (staging.path / "cases").mkdir(parents=True)
    try:
        yield staging
    finally:
        if run.manifest_file.exists():
            rmtree(staging.path)


def foreign_files(run: RunFolder) -> Iterator[Path]:
    """What is among the run's cases and inputs, and has no name that spanmend gives."""
    ids = run.manifest().definition.cases if run.manifest_file.exists() else ()
    named = {*(run.case_folder(id).path for id in ids), *run.entries("shards")}
    for path in (*run.entries("cases"), *run.entries("shards")):
        folder = CaseFolder(path)
        if path.is_dir() and path in named:
            yield from (file for file in folder.files() if not folder.is_ours(file))
        # A run that is killed as it takes in a case leaves just these two.
        elif folder.files() != [folder.case_file, folder.requests_file]:
            yield path
    yield from sorted({*run.entries("inputs")} - {*run.stored_inputs(), run.input_draft})


def publish(staging: RunFolder, run: RunFolder, kept: list[str], new: list[str]) -> None:
    """Move the new cases in, and clear away what a run that was killed here left."""
    (run.path / "cases").mkdir(exist_ok=True)
    for unnamed in {*run.entries("cases")} - {run.case_folder(id).path for id in kept}:
        rmtree(unnamed)
    written = (run.manifest_file, run.public_key_file, *run.derived_files)
    names = {RECORD, LISTING, "inbox.json", *(path.name for path in written)}
    for draft in [path for path in run.path.iterdir() if drafted_name(path) in names]:
        draft.unlink()
    run.input_draft.unlink(missing_ok=True)
    for case_id in new:
        staging.case_folder(case_id).path.rename(run.case_folder(case_id).path)
    for folder in map(run.case_folder, (*kept, *new)):
        for path in folder.stored_case().paths().values():
            if (stored := staging.inputs / path.name).exists():
                run.inputs.mkdir(exist_ok=True)
                stored.replace(run.inputs / path.name)
