"""The folder in which a schedule keeps its runs."""

import fcntl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from spanmend.errors import InputError, SpanmendError
from spanmend.importers.inputs import Found
from spanmend.importers.protocol import Rejected
from spanmend.records.case_folder import RECORD
from spanmend.records.folder import RunFolder
from spanmend.runs.holding import Start


class NothingToDo(SpanmendError):
    """No failure: a schedule also fires when there is no work for it."""


@dataclass(frozen=True)
class Series:
    path: Path
    start: Start

    def runs(self) -> list[RunFolder]:
        """The oldest first, since each name begins with its time."""
        return [RunFolder(file.parent) for file in sorted(self.path.glob("[0-9]*/run.json"))]

    def new_folder(self) -> Path:
        """A retried flow run gets the same one. Names sort by time, even within a second."""
        return self.path / f"{self.start.time:%Y%m%d-%H%M%S-%f}"


@contextmanager
def held_series(path: Path, start: Start) -> Iterator[Series]:
    """Prefect's own limit on concurrency would stay taken after `kill -9`. This lock does not.

    A flow run that is resumed waits for it, since its own earlier process may hold it still.
    """
    if RunFolder(path).manifest_file.exists():
        raise InputError(f"out: {path} is a run; give a folder that is to hold many runs")
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = (path / ".lock").open("w")
    except OSError as error:
        raise InputError(f"out: cannot keep runs in {path}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if start.is_again else fcntl.LOCK_NB))
        except BlockingIOError:
            raise NothingToDo(f"an earlier run is still at work in {path}") from None
        yield Series(path.resolve(), start)


def is_whole(run: RunFolder) -> bool:
    return (run.path / RECORD).is_file() and not run.manifest().stopped


def require_present(inputs: Sequence[str]) -> None:
    """A disk that is not mounted must not pass for a quiet day."""
    for path in map(Path, inputs):
        if not path.exists():
            raise InputError(f"inputs: {path.absolute()} does not exist")


def says_it_is_empty(found: Found, inputs: Sequence[str]) -> bool:
    return (
        isinstance(found, Rejected)
        and (path := Path(found.where)) in map(Path, inputs)
        and path.is_dir()
        and found.problem.startswith("the folder holds no case")
    )
