"""The trail: a file for each of a case's attempts. Each new attempt starts by reading it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from spanmend.base import Model
from spanmend.cases.actions import Actions, Observation
from spanmend.environments.protocol import Verdict
from spanmend.files import read_model, write_model
from spanmend.proposers.protocol import Span


class Tried(Model):
    format: Literal[1] = 1
    number: int
    start: int
    length: int
    proposer: Literal["model", "user"]
    ended: Literal["unusable", "unjudged", "failed", "flipped", "repaired"]
    """`flipped` is a flip and no more: there is no check, or it failed."""
    problem: str = ""
    """Why the reply was unusable, or why the attempt could not be judged or confirmed."""
    replacement: Actions = ()
    seen: tuple[Observation, ...] = ()
    """What each action of the replacement gave back."""
    flipped: bool = False
    check: Verdict | None = None


@dataclass(frozen=True)
class Trail:
    folder: Path

    def files(self) -> list[Path]:
        numbered = (path for path in self.folder.glob("*.json") if path.stem.isdecimal())
        return sorted(numbered, key=lambda path: int(path.stem))

    def read(self) -> list[Tried]:
        return [read_model(path, Tried) for path in self.files()]

    def at(self, span: Span) -> list[Tried]:
        return [each for each in self.read() if Span(each.start, each.length) == span]

    def append(self, tried: Tried) -> None:
        self.folder.mkdir(exist_ok=True)
        write_model(self.folder / f"{tried.number}.json", tried)
