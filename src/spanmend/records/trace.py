"""trace.jsonl: what really ran for a case, written as it happens."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from spanmend.base import Model
from spanmend.cases.actions import Actions, Observation, keys_of
from spanmend.environments.protocol import Verdict
from spanmend.records.result import Ending
from spanmend.replay.compare import Comparison
from spanmend.search.claims import Attempt

Stage = Literal["replay", "audit", "search", "confirmation"]


class Replayed(Model):
    """A recorded step, in the first straight replay."""

    type: Literal["replayed"] = "replayed"
    step: int
    seen: Observation
    comparison: Comparison


class Checked(Model):
    """A check that ran. One that the memo answered leaves no entry."""

    type: Literal["checked"] = "checked"
    stage: Stage
    verdict: Verdict


class Offered(Model):
    """A replacement, written once however many spans it is tried in."""

    type: Literal["offered"] = "offered"
    replacement: int
    actions: Actions


class Attempted(Model):
    type: Literal["attempted"] = "attempted"
    number: int
    replacement: int
    attempt: Attempt


class Confirmed(Model):
    """What each action of the repaired run gave back when it was confirmed."""

    type: Literal["confirmed"] = "confirmed"
    seen: tuple[Observation, ...]


class Ended(Model):
    type: Literal["ended"] = "ended"
    ended: Ending
    traceback: str = ""


Entry = Replayed | Checked | Offered | Attempted | Confirmed | Ended
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="type")])


class TraceWriter:
    def __init__(self, path: Path) -> None:
        self.stage: Stage = "replay"
        self._file = path.open("w", encoding="utf-8", buffering=1)
        self._replacements: dict[tuple[str, ...], int] = {}
        self._attempts = 0

    def write(self, entry: Entry) -> None:
        self._file.write(entry.model_dump_json() + "\n")

    def checked(self, verdict: Verdict) -> None:
        self.write(Checked(stage=self.stage, verdict=verdict))

    def attempted(self, attempt: Attempt, actions: Actions) -> None:
        if (key := keys_of(actions)) not in self._replacements:
            self._replacements[key] = len(self._replacements) + 1
            self.write(Offered(replacement=self._replacements[key], actions=actions))
        self._attempts += 1
        self.write(
            Attempted(number=self._attempts, replacement=self._replacements[key], attempt=attempt)
        )

    def close(self) -> None:
        self._file.close()


def read_trace(path: Path) -> Iterator[Entry]:
    with path.open("rb") as lines:
        yield from map(_ENTRY.validate_json, lines)
