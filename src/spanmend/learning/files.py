"""A dataset's folder."""

from codecs import BOM_UTF8
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError

from spanmend.base import Model
from spanmend.errors import InputError, describe_invalid
from spanmend.files import read_model, replacing
from spanmend.learning.settings import Supervision
from spanmend.learning.transcript import Message
from spanmend.proposers.protocol import Span
from spanmend.records.explanation import CauseKind
from spanmend.records.measures import Split
from spanmend.tuned.prompt import Messages

M = TypeVar("M", bound=BaseModel)
NOT_EXECUTED = "it could not be executed again"


class CaseOrigin(Model):
    """The sealed case that a line comes from."""

    case: str
    run: str
    """The SHA-256 of the run's record, which seals the case's."""
    tasks: tuple[str, ...] = Field(min_length=1)
    """Digests of the task's id, if it has one, and of its text with its start state."""


class ExampleOrigin(CaseOrigin):
    certificate: Literal["exact", "shortest_found"]
    """An allow-list. `recovered` is not on it: that repair does not keep the recorded suffix."""


class Example(ExampleOrigin):
    messages: Messages = Field(min_length=3)


class Preference(ExampleOrigin):
    prompt: Messages
    chosen: Messages
    rejected: Messages


class CallPair(CaseOrigin):
    """A run up to its first wrong message, with that message and the corrected one."""

    cause: CauseKind
    prompt: tuple[Message, ...]
    chosen: tuple[Message]
    rejected: tuple[Message]
    tools: str
    """Their schemas as JSON text, which TRL parses. No loader can then change their shape."""


class CallPairCounts(Model):
    pairs: dict[Split, int]
    left_out: dict[str, int]
    """A chat agent's cases that give no pair, by reason."""


class HeldOut(ExampleOrigin):
    prompt: Messages = Field(min_length=2)


class DatasetDescription(Model):
    format: Literal[1] = 1
    definition: str
    """A digest of its runs and its settings."""
    runs: dict[str, str]
    """By the digest of its record, each run's path from the dataset."""
    sets: tuple[Supervision, ...]
    """There are none if its runs are all of `explain`."""
    output_chars: int = Field(ge=2)
    examples: dict[Split, int]
    """In each set."""
    preferences: dict[Split, int]
    held_out: int
    left_out: dict[str, int]
    """Cases that are in no set, by reason."""
    commonest_spans: dict[str, Span]
    """By kind of environment, the span that is minimal for the most training examples."""
    call_pairs: CallPairCounts | None = Field(None, exclude_if=lambda counts: counts is None)
    """None if no case is a chat agent's."""

    @property
    def has_errors(self) -> bool:
        reasons = (*self.left_out, *(self.call_pairs.left_out if self.call_pairs else ()))
        return any(reason.startswith(NOT_EXECUTED) for reason in reasons)


@dataclass(frozen=True)
class DatasetFolder:
    path: Path

    @classmethod
    def existing(cls, path: Path) -> Self:
        if not (folder := cls(path)).description_file.is_file():
            raise InputError(f"{path}: not a dataset (it has no dataset.json)")
        return folder

    @property
    def description_file(self) -> Path:
        return self.path / "dataset.json"

    @property
    def held_out_file(self) -> Path:
        return self.path / "held_out.jsonl"

    def file(self, name: Supervision | Literal["preferences", "call_pairs"], split: Split) -> Path:
        return self.path / name / f"{split}.jsonl"

    def description(self) -> DatasetDescription:
        return read_model(self.description_file, DatasetDescription)


def write_lines(path: Path, lines: Iterable[BaseModel]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(line.model_dump_json() + "\n" for line in lines)


def read_lines(path: Path, kind: type[M]) -> list[M]:
    lines = []
    with path.open("rb") as file:
        for number, line in enumerate((each.removeprefix(BOM_UTF8) for each in file), 1):
            try:
                lines += [kind.model_validate_json(line)] if line.strip() else []
            except ValidationError as error:
                raise InputError(f"{path}, line {number}: {describe_invalid(error)}") from None
    return lines


def require_ours(folder: Path, mark: str, what: str) -> None:
    """Nothing is written among a user's other files."""
    if folder.exists() and not (folder / mark).is_file() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty, and is no {what}; give another --out")
