"""The files of one case in a run folder."""

from dataclasses import dataclass
from pathlib import Path

from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.files import read_model
from spanmend.fixing.trail import Trail
from spanmend.records.result import Result

RECORD = "record.cbor"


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

    def files(self) -> list[Path]:
        """All that is in the folder, but for its record."""
        found = (path for path in self.path.rglob("*") if path != self.path / RECORD)
        return sorted(path for path in found if not path.is_dir() or path.is_symlink())

    def stored_case(self) -> Case:
        return read_model(self.case_file, Case)

    def case(self) -> Case:
        """With absolute paths. Only their names are believed, so none leads out of the run."""
        run = self.path.parents[1]
        return self.stored_case().map_paths(lambda field, given: input_named(run, given.name))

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
