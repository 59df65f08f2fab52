"""The files of one case in a run folder."""

import re
from dataclasses import dataclass
from pathlib import Path

from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.files import drafted_name, is_litter, read_model
from spanmend.records.result import Result
from spanmend.records.trail import Trail

RECORD = "record.cbor"
_OURS = re.compile(
    r"(case|result|attempts/\d+)\.json|(trace|requests|cases)\.jsonl|changes(\.redacted)?\.patch"
    r"|record\.cbor"
)


@dataclass(frozen=True)
class CaseFolder:
    path: Path

    @property
    def case_file(self) -> Path:
        return self.path / "case.json"

    @property
    def trace_file(self) -> Path:
        return self.path / "trace.jsonl"

    @property
    def requests_file(self) -> Path:
        return self.path / "requests.jsonl"

    @property
    def result_file(self) -> Path:
        return self.path / "result.json"

    @property
    def trail(self) -> Trail:
        return Trail(self.path / "attempts")

    @property
    def patch_file(self) -> Path:
        return self.path / "changes.patch"

    @property
    def redacted_patch_file(self) -> Path:
        """In place of a patch that holds a secret."""
        return self.path / "changes.redacted.patch"

    def is_ours(self, path: Path) -> bool:
        """Whether spanmend writes a file of this name, in a case's folder or a shard's."""
        named = path.with_name(drafted_name(path) or path.name)
        return bool(_OURS.fullmatch(named.relative_to(self.path).as_posix()))

    def remove(self, *kept: Path) -> None:
        """Removes our files but those, the record first."""
        for path in (self.path / RECORD, *self.files()):
            if path not in kept and self.is_ours(path):
                path.unlink(missing_ok=True)

    def files(self) -> list[Path]:
        """All that is in the folder, but for its record and what an operating system adds."""
        found = (path for path in self.path.rglob("*") if path != self.path / RECORD)
        found = (path for path in found if not is_litter(path))
        return sorted(path for path in found if not path.is_dir() or path.is_symlink())

    def stored_case(self) -> Case:
        return read_model(self.case_file, Case)

    def task_id(self) -> str | None:
        case = self.stored_case()
        return case.task_id or case.environment.own_task_id

    def case(self) -> Case:
        return self.with_full_paths(self.stored_case())

    def with_full_paths(self, stored: Case) -> Case:
        """Give the case full paths. Only their names are believed, so none leads out of the run."""
        run = self.path.parents[1]
        return stored.map_paths(lambda field, given: input_named(run, given.name))

    def is_finished(self) -> bool:
        return self.result_file.exists()

    def result(self) -> Result:
        if not self.is_finished():
            raise InputError(f"{self.path}: the case has not finished")
        return read_model(self.result_file, Result)


def input_named(run: Path, name: str) -> Path:
    if (path := (run / "inputs" / name).resolve()).parent != (run / "inputs").resolve():
        raise InputError(f"{run / 'inputs' / name} leads outside the run's inputs")
    return path
