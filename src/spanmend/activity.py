"""What each process of a command is busy with, so that the command can show it.

The work only sets numbers. A thread copies them to a file, in a folder that a variable names.
"""

import json
import os
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_FOLDER = "SPANMEND_ACTIVITY"
_SECONDS_BETWEEN_REPORTS = 0.5


@dataclass(eq=False)
class Activity:
    doing: str
    """Words that a count can follow, such as `replaying step`."""
    total: int | None = None
    done: int = 0
    may_end_early: bool = False
    case: str = ""
    cases_before: int = 0
    """Those that its process has finished, of which the command has not heard yet."""
    began: float = field(default_factory=time.time)

    def seconds_left(self) -> float | None:
        if not (self.done and self.total):
            return None
        return (time.time() - self.began) / self.done * max(0, self.total - self.done)


_under_way: list[Activity] = []


@contextmanager
def doing(
    what: str, total: int | None = None, *, may_end_early: bool = False, case: str = ""
) -> Iterator[Activity]:
    """The caller counts in `done`. An activity within another is of the same case."""
    if _FOLDER not in os.environ:
        yield Activity(what)
        return
    _start_reporting()
    case = case or next((each.case for each in _under_way if each.case), "")
    _under_way.append(activity := Activity(what, total, may_end_early=may_end_early, case=case))
    try:
        yield activity
    finally:
        _under_way.remove(activity)


@contextmanager
def counting(what: str, items: Collection[T]) -> Iterator[Iterator[T]]:
    """Give the items, each of which is done once the next is asked for."""

    def counted() -> Iterator[T]:
        for activity.done, item in enumerate(items):
            yield item

    with doing(what, len(items)) as activity:
        yield counted()


@contextmanager
def reported_to(folder: Path) -> Iterator[None]:
    """It holds for the processes that are started within it too."""
    os.environ[_FOLDER] = str(folder)
    try:
        yield
    finally:
        del os.environ[_FOLDER]


def read_reports(folder: Path) -> list[list[Activity]]:
    """Give the activities of each busy process, the outermost first."""
    lately = time.time() - 3 * _SECONDS_BETWEEN_REPORTS  # a worker may have ended in mid-work
    files = (file for file in folder.glob("*.json") if file.stat().st_mtime > lately)
    reports = (json.loads(file.read_bytes()) for file in files)
    return [[Activity(**each) for each in report] for report in reports if report]


@cache
def _start_reporting() -> None:
    threading.Thread(target=_report, daemon=True).start()


def _report() -> None:
    while True:
        time.sleep(_SECONDS_BETWEEN_REPORTS)
        with suppress(KeyError, OSError):  # the command has ended, or the disk is full
            draft = Path(os.environ[_FOLDER], str(os.getpid()))
            draft.write_text(json.dumps([*map(asdict, _under_way.copy())]))
            draft.replace(draft.with_suffix(".json"))
