"""digests.json: the SHA-256 of each file that a case or a run stands on. It is not signed."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from spanmend.base import Model
from spanmend.files import file_digest, write_model
from spanmend.records.folder import CaseFolder, RunFolder
from spanmend.records.result import Result

_NAME = "digests.json"


class Digests(Model):
    format: Literal[1] = 1
    sha256: dict[str, str]


def seal_case(folder: CaseFolder, result: Result) -> None:
    write_model(folder.result_file, result)
    files = (folder.case_file, folder.trace_file, folder.requests_file, folder.result_file)
    _write_digests(folder.path, (*files, *folder.trail.files()))


def is_sealed(folder: CaseFolder) -> bool:
    return (folder.path / _NAME).exists()


def seal_run(run: RunFolder) -> None:
    cases = (folder.path / _NAME for folder in run.case_folders())
    _write_digests(run.path, (run.manifest_file, *sorted(run.inputs.glob("*")), *cases))


def _write_digests(root: Path, files: Iterable[Path]) -> None:
    digests = {file.relative_to(root).as_posix(): file_digest(file) for file in files}
    write_model(root / _NAME, Digests(sha256=digests))
