"""Jobs on a cluster, whose workers may be lost or get a job twice, and hold no signing key."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from spanmend.records.folder import RunFolder
from spanmend.records.ledger import Ledger
from spanmend.records.locks import sole_worker, without_workers
from spanmend.records.seal import is_sealed, seal_case
from spanmend.runs.resuming import begin_again
from spanmend.sandboxes import scratch
from spanmend.settings.base import PATH_FIELDS
from spanmend.stages.job import Job

# Engines such as tau2's keep state that threads would share.
_ONE_AT_A_TIME = threading.Lock()


@contextmanager
def leased(jobs: Sequence[Job], key: Ed25519PrivateKey) -> Iterator[list[Job]]:
    """A cluster's tasks cannot be killed, so they begin a job only while this block lasts. At its
    end, the jobs in hand are waited for and sealed."""
    with Ledger(jobs[0].run).leasing(jobs[0].run_started):
        yield _for_elsewhere(jobs)
    with without_workers(RunFolder(jobs[0].run)):
        _seal_finished([job for job in jobs if not is_sealed(job.folder)], key)


def _for_elsewhere(jobs: Sequence[Job]) -> list[Job]:
    """A worker has another current folder."""
    settings = jobs[0].settings
    paths = {
        name: [*map(_absolute, value)] if isinstance(value, list) else _absolute(value)
        for name, value in settings
        if name in PATH_FIELDS and value
    }
    changed = {"settings": settings.model_copy(update=paths), "elsewhere": True}
    return [job.model_copy(update=changed) for job in jobs]


@contextmanager
def claimed(job: Job) -> Iterator[bool]:
    """Say whether the job is still to be done. What a lost worker left of it is cleared away."""
    if not Ledger(job.run).is_leased(job.run_started):
        yield False
        return
    with _ONE_AT_A_TIME, sole_worker(job.folder):
        if (to_do := not job.folder.result_file.exists()) and job.folder.trace_file.exists():
            begin_again(job.folder)
            scratch.sweep()
        yield to_do


def sealed_here(jobs: Sequence[Job], result: Callable[[], object], key: Ed25519PrivateKey) -> None:
    """Seal the jobs that a task finished, also if it then failed."""
    try:
        result()
    finally:
        _seal_finished(jobs, key)


def _seal_finished(jobs: Sequence[Job], key: Ed25519PrivateKey) -> None:
    for job in jobs:
        if job.folder.result_file.exists():
            seal_case(job.folder, job.folder.result(), key)


def _absolute(path: str) -> str:
    return str(Path(path).absolute())
