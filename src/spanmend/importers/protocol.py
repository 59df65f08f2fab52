"""The Importer protocol."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pydantic import ConfigDict

from spanmend.base import Model
from spanmend.cases.case import Case

_SUFFIXES = (
    ".gz",
    ".zst",
    ".parquet",
    ".json",
    ".jsonl",
    ".ndjson",
    ".traj",
    ".eval",
    ".txt",
    ".log",
    ".sh",
)


@dataclass(frozen=True)
class Rejected:
    """A part of the input that is no case. The rest is still read."""

    where: str
    problem: str
    harmless: bool = False
    """Worth a warning only, as a stray file in a folder of logs is."""
    id: str | None = None
    """Of the case, if it got as far as having one."""
    has_no_steps: bool = False
    """It is a sound log, of a run in which nothing ran."""

    def __str__(self) -> str:
        return f"{self.where}: {self.problem}".encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class Log:
    document: Any
    """Parsed JSON or YAML; the list of its lines, for a log of events; a Script; or a ZipFile."""
    path: Path
    where: str
    """Names the document in messages."""
    named: bool = True
    """False for a file that was only met in a folder."""

    @property
    def name(self) -> str:
        """The file's name without its suffixes, for a log that has no id of its own."""
        path = Path(self.path.name.encode(errors="replace").decode())
        while path.suffix.lower() in _SUFFIXES:
            path = Path(path.stem)
        return path.name


class Part(Model):
    """A part of a log. It names only what is read: logs have more fields, which vary by version."""

    # Harnesses cut text in the middle of a character, and write NaN.
    model_config = ConfigDict(extra="ignore", allow_inf_nan=True, str_min_length=None)  # type: ignore[typeddict-item]


class Importer(Protocol):
    """What an entry point of `spanmend.importers` names. It is made with no arguments."""

    def recognises(self, document: Any) -> bool:
        """Whether this is its format, judged by content alone. Of a JSON Lines file it is first
        shown the opening lines as one list, and if no importer takes those, each line alone."""

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        """A rejection adds the place within `log.where`. InputError or pydantic's ValidationError
        rejects the rest of the document."""
