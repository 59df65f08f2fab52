"""trace.jsonl: what really ran for a case, written as it happens."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from spanmend.base import Model
from spanmend.cases.actions import Actions, Observation, keys_of
from spanmend.environments.protocol import Verdict
from spanmend.records.replay import Comparison
from spanmend.records.result import Ending
from spanmend.records.search import Attempt

Stage = Literal["replay", "audit", "explanation", "search", "confirmation"]


class _Entry(Model):
    format: Literal[1] = 1


class Replayed(_Entry):
    """A recorded step, in the first straight replay."""

    type: Literal["replayed"] = "replayed"
    step: int
    seen: Observation
    comparison: Comparison


class Checked(_Entry):
    """A check that ran. One that the memo answered leaves no entry."""

    type: Literal["checked"] = "checked"
    stage: Stage
    verdict: Verdict


class Offered(_Entry):
    """A replacement, written once however many spans it is tried in."""

    type: Literal["offered"] = "offered"
    replacement: int
    actions: Actions


class Attempted(_Entry):
    type: Literal["attempted"] = "attempted"
    number: int
    replacement: int
    attempt: Attempt


class Confirmed(_Entry):
    """What each action of the repaired run gave back when it was confirmed."""

    type: Literal["confirmed"] = "confirmed"
    seen: tuple[Observation, ...]


class Decided(_Entry):
    """A decision that the loop went by. requests.jsonl has it under the same key."""

    type: Literal["decided"] = "decided"
    key: str
    repeated: bool


class Stopped(_Entry):
    """A cap or a failed request kept the case from going on at this point."""

    type: Literal["stopped"] = "stopped"
    at: str
    kind: Literal["cap", "too_long", "bad_request", "failure"]
    message: str


class Ended(_Entry):
    type: Literal["ended"] = "ended"
    ended: Ending


Entry = Replayed | Checked | Offered | Attempted | Confirmed | Decided | Stopped | Ended
ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="type")])


class TraceWriter:
    def __init__(self, path: Path) -> None:
        if path.exists():  # its worker died, perhaps in the middle of a line
            os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
        self._file = path.open("a", encoding="utf-8", buffering=1)
        self._replacements: dict[tuple[str, ...], int] = {}
        self._attempts = 0

    def write(self, entry: Entry) -> None:
        self._file.write(entry.model_dump_json() + "\n")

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
    """Read a trace, without a last line that is still being written or that a crash cut short."""
    with path.open("rb") as lines:
        yield from (ENTRY.validate_json(line) for line in lines if line.endswith(b"\n"))
