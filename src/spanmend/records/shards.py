"""A study's cases are many and tiny, so a shard keeps them as the lines of one file."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from spanmend.base import Model
from spanmend.cases.case import Case
from spanmend.errors import InputError, describe_invalid
from spanmend.files import replacing
from spanmend.records.case_folder import CaseFolder
from spanmend.records.measures import Measures, Provenance
from spanmend.records.result import Result

_BEFORE_THE_ID = len('{"format":1,"id":')


class Line(Model):
    format: Literal[1] = 1
    id: str
    case: Case
    result: Result
    provenance: Provenance | None = None
    measures: Measures | None = None


@dataclass(frozen=True)
class Shard:
    path: Path

    @property
    def file(self) -> Path:
        return self.path / "cases.jsonl"

    def write(self, lines: Iterable[Line]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        with replacing(self.file) as draft, draft.open("w", encoding="utf-8") as file:
            file.writelines(line.model_dump_json() + "\n" for line in lines)

    def cases(self) -> Iterator["CaseInShard"]:
        """Only each line's id is read."""
        offset = 0
        with self.file.open("rb") as lines:
            for line in lines:
                try:
                    id, _ = json.JSONDecoder().raw_decode(line.decode(), _BEFORE_THE_ID)
                except ValueError:
                    raise InputError(f"{self.file}: the line at byte {offset} is damaged") from None
                yield CaseInShard(self.path, str(id), offset)
                offset += len(line)


@dataclass(frozen=True)
class CaseInShard(CaseFolder):
    """It has no trace, trail or requests."""

    id: str
    offset: int

    def line(self) -> Line:
        with Shard(self.path).file.open("rb") as file:
            file.seek(self.offset)
            try:
                return Line.model_validate_json(file.readline())
            except ValidationError as error:
                raise InputError(f"{file.name}: {self.id}: {describe_invalid(error)}") from None

    def stored_case(self) -> Case:
        return self.line().case

    def is_finished(self) -> bool:
        return True

    def result(self) -> Result:
        return self.line().result
