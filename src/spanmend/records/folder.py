"""The layout of a run folder. Its files are the truth; the database and reports are rebuilt."""

import difflib
import hashlib
import re
import tarfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from typing import IO

from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.files import file_digest, is_litter, read_model, write_model
from spanmend.records.case_folder import CaseFolder, input_named
from spanmend.records.manifest import Manifest
from spanmend.records.shards import Shard

_SAFE_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_DIGEST = re.compile("[0-9a-f]{64}")
_INPUTS_FROM_A_CASE = Path("../../inputs")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def existing(cls, path: Path) -> "RunFolder":
        refuse_an_archive(path)
        if not (path / "run.json").is_file():
            raise InputError(f"{path}: not a run folder (it has no run.json)")
        return cls(path)

    @property
    def manifest_file(self) -> Path:
        return self.path / "run.json"

    @property
    def database(self) -> Path:
        return self.path / "results.duckdb"

    @property
    def inputs(self) -> Path:
        return self.path / "inputs"

    @property
    def input_draft(self) -> Path:
        return self.inputs / ".draft"

    @property
    def database_log(self) -> Path:
        """DuckDB applies it to the database on opening. spanmend never leaves one."""
        return self.path / "results.duckdb.wal"

    @property
    def public_key_file(self) -> Path:
        return self.path / "key.pub"

    @property
    def derived_files(self) -> list[Path]:
        return [self.database, self.path / "report.html", self.path / "report.md"]

    def entries(self, folder: str) -> list[Path]:
        """What is in `cases`, `shards` or `inputs`, but for what an operating system adds."""
        return sorted(path for path in (self.path / folder).glob("*") if not is_litter(path))

    def stored_inputs(self) -> list[Path]:
        """The files in `inputs` that are named by a digest, as ours are."""
        return [path for path in self.entries("inputs") if _DIGEST.fullmatch(path.name)]

    def input_named(self, name: str) -> Path:
        return input_named(self.path, name)

    def manifest(self) -> Manifest:
        return read_model(self.manifest_file, Manifest)

    def case_folder(self, case_id: str) -> CaseFolder:
        return CaseFolder(self.path / "cases" / safe_id(case_id))

    def find_case(self, wanted: str) -> str:
        """Find the case of this id, or else the only one of this task, or whose id begins so."""
        if wanted in (ids := list(self.cases_by_id())):
            return wanted
        own = self.manifest().definition.cases
        of_the_task = [id for id in own if self.case_folder(id).task_id() == wanted]
        if len(matches := of_the_task or [each for each in ids if each.startswith(wanted)]) == 1:
            return matches[0]
        several = "several cases of the task" if of_the_task else "several cases beginning"
        problem = several if matches else "no case"
        near = ", ".join((matches or difflib.get_close_matches(wanted, ids) or ids)[:5])
        raise InputError(f"{self.path} has {problem} {wanted!r}. It has, for example: {near}")

    def case_folders(self) -> list[CaseFolder]:
        return list(self.cases_by_id().values())

    def cases_by_id(self) -> dict[str, CaseFolder]:
        """Those of a study's finished shards too."""
        own = {id: self.case_folder(id) for id in self.manifest().definition.cases}
        shards = (shard for shard in self.shards() if shard.file.exists())
        return own | {case.id: case for shard in shards for case in shard.cases()}

    def shard(self, name: str) -> Shard:
        return Shard(self.path / "shards" / safe_id(name))

    def shards(self) -> list[Shard]:
        return [self.shard(name) for name in self.manifest().definition.shards]

    def add_input(self, write: Callable[[IO[bytes]], object]) -> Path:
        """Stores what `write` writes under its digest. Returns its path as case.json gives it."""
        self.inputs.mkdir(exist_ok=True)
        draft = self.input_draft
        try:
            with draft.open("wb") as file:
                write(file)
            return _INPUTS_FROM_A_CASE / draft.replace(self.inputs / file_digest(draft)).name
        finally:
            draft.unlink(missing_ok=True)

    def copy_input(self, stored: Path) -> None:
        """One of another run's."""
        with stored.open("rb") as file:
            self.add_input(partial(copyfileobj, file))

    def add_case(self, case: Case) -> CaseFolder:
        folder = self.case_folder(case.id)
        folder.path.mkdir(parents=True)
        write_model(folder.case_file, case)
        folder.requests_file.touch()
        return folder


def refuse_an_archive(path: Path) -> None:
    if path.is_file() and (zipfile.is_zipfile(path) or tarfile.is_tarfile(path)):
        raise InputError(f"{path} is an archive; unpack it, and name the run folder that it holds")


def safe_id(case_id: str) -> str:
    """The id itself if it makes a harmless folder name. No such id has a `+`, as the rest do."""
    if _SAFE_ID.fullmatch(case_id):
        return case_id
    readable = re.sub(r"[^A-Za-z0-9]+", "-", case_id).strip("-")[:60] or "case"
    return f"{readable}+{hashlib.sha256(case_id.encode()).hexdigest()[:16]}"
