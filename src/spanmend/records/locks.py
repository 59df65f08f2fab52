"""One writer for a run folder. The locks are on its folders, and end with their processes."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from spanmend.errors import InputError
from spanmend.records.case_folder import CaseFolder
from spanmend.records.folder import RunFolder


@contextmanager
def sole_writer(run: RunFolder) -> Iterator[None]:
    with _opened(run.path) as lock:
        if not os.access(run.path, os.W_OK):
            raise InputError(f"{run.path} is read-only; work on a copy that you may write to")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another process is writing {run.path}; wait until it ends") from None
        # The workers of a run that was killed live on for a moment.
        with suppress(FileNotFoundError), without_workers(run):
            pass
        yield


def wait_for_writer(folder: Path) -> None:
    with suppress(OSError), _locked(folder, fcntl.LOCK_EX):
        pass


def as_worker(run: RunFolder) -> AbstractContextManager[None]:
    return _locked(run.path / "cases", fcntl.LOCK_SH)


def without_workers(run: RunFolder) -> AbstractContextManager[None]:
    return _locked(run.path / "cases", fcntl.LOCK_EX)


def sole_worker(case: CaseFolder) -> AbstractContextManager[None]:
    return _locked(case.path, fcntl.LOCK_EX)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    with _opened(folder) as lock:
        fcntl.flock(lock, how)
        yield


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
