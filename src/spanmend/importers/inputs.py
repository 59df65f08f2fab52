"""From the paths that the user gave to cases."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from spanmend import plugins
from spanmend.cases.case import Case
from spanmend.errors import InputError, describe_invalid
from spanmend.importers.documents import has_case_suffix, read_documents
from spanmend.importers.protocol import Importer, Rejected

Found = tuple[str, Case] | Rejected
"""A case comes with the place where it was found, and with its paths made absolute."""


def read_inputs(
    inputs: Sequence[Path], allowed: Sequence[Path] = (), skip: Collection[Path] = ()
) -> Iterator[Found]:
    """`allowed` are the folders, besides its own, that a case's paths may lead into. A folder's
    cases are not looked for in those of `skip`."""
    for path in inputs:
        if _is_run(path):
            for file in sorted(path.glob("cases/*/case.json")):
                yield from _read_file(file, [*allowed, path])
        elif (stored := _stored_case(path)) is not None:
            yield from _read_file(stored, [*allowed, stored.parents[2]])
        elif path.is_dir():
            empty = True
            for found in _read_folder(path, allowed, claimed=set(skip)):
                empty = False
                yield found
            if empty:
                yield Rejected(str(path), "the folder holds no .json, .jsonl or .yaml file")
        else:
            yield from _read_file(path, allowed)


def _is_run(path: Path) -> bool:
    return (path / "run.json").is_file() and (path / "cases").is_dir()


def _stored_case(path: Path) -> Path | None:
    """The case.json that `path` is or holds, if that is inside a run folder."""
    file = (path / "case.json" if path.is_dir() else path).absolute()
    in_a_run = (
        len(file.parents) > 2 and file.parents[1].name == "cases" and _is_run(file.parents[2])
    )
    return file if file.name == "case.json" and in_a_run else None


def _read_folder(folder: Path, allowed: Sequence[Path], claimed: set[Path]) -> Iterator[Found]:
    """Subfolders too, but not hidden or linked ones, run folders, or the cases' own files."""
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        yield Rejected(str(folder), error.strerror or str(error))
        return
    for path in entries:
        if has_case_suffix(path) and not path.is_dir():
            for found in _read_file(path, allowed):
                if not isinstance(found, Rejected):
                    claimed.update(found[1].paths().values())
                yield found
    for path in entries:
        if path.is_dir() and not (path.is_symlink() or _is_run(path) or path.resolve() in claimed):
            yield from _read_folder(path, allowed, claimed)


def _read_file(path: Path, allowed: Sequence[Path]) -> Iterator[Found]:
    for read in read_documents(path):
        for found in [read] if isinstance(read, Rejected) else _cases_in(*read):
            yield found if isinstance(found, Rejected) else _confine(*found, path.parent, allowed)


def _cases_in(where: str, document: Any) -> Iterator[Found]:
    for name in plugins.installed("importer"):
        importer: Importer = plugins.load("importer", name)()
        if importer.recognises(document):
            for case in importer.cases(document, where):
                yield case if isinstance(case, Rejected) else (where, case)
            return
    if document == []:
        yield Rejected(where, "the list of cases is empty")
    elif isinstance(document, list):
        for number, item in enumerate(document, 1):
            yield _validate(f"{where}, case {number}", item)
    else:
        yield _validate(where, document)


def _validate(where: str, document: Any) -> Found:
    if not isinstance(document, dict):
        return Rejected(where, "a case should be an object with id, environment and steps")
    try:
        return where, Case.model_validate(document)
    except ValidationError as error:
        return Rejected(where, describe_invalid(error))


def _confine(where: str, case: Case, folder: Path, allowed: Sequence[Path]) -> Found:
    def resolve(field: str, given: Path) -> Path:
        try:
            path = (folder / given).resolve(strict=True)
        except (OSError, RuntimeError, ValueError):
            raise InputError(f"{field}: {given} does not exist in {folder}") from None
        if not any(path.is_relative_to(root.resolve()) for root in (folder, *allowed)):
            raise InputError(
                f"{field}: {given} leads outside the case's folder. "
                f"If you trust it, add --allow-path {path}"
            )
        return path

    try:
        return where, case.map_paths(resolve)
    except InputError as error:
        return Rejected(where, str(error))
