"""Share a run's jobs out among workers, and count them off."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from itertools import islice
from queue import SimpleQueue
from typing import Any, Protocol

from spanmend.files import is_full_disk
from spanmend.runs import progress
from spanmend.runs.job import Job
from spanmend.runs.ledger import Ledger

_SHARDS_A_WORKER, _LARGEST_SHARD = 12, 200
_WAITING_A_WORKER = 8


class JobShard:
    """What one task does. It is no dataclass, since Prefect would walk through every field."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs = jobs
        more = f" and {len(jobs) - 1} more" if len(jobs) > 1 else ""
        self.name = f"case {jobs[0].case_id}{more}"


class Pending(Protocol):
    def add_done_callback(self, fn: Callable[[Any], None], /) -> None: ...

    def result(self) -> object: ...


Finishing = Iterator[tuple[JobShard, Callable[[], object]]]
"""Each shard, with what gives its result or raises its failure."""


def shards_of(jobs: Sequence[Job], workers: int) -> Iterator[JobShard]:
    """Small cases go together, since a task would cost more than one of them does."""
    yield from (JobShard([job]) for job in jobs if not job.small)
    small = [job for job in jobs if job.small]
    size = min(len(small) // (workers * _SHARDS_A_WORKER), _LARGEST_SHARD) or 1
    yield from (JobShard(small[first : first + size]) for first in range(0, len(small), size))


def submitted(
    jobs: Sequence[Job], workers: int, submit: Callable[[JobShard], Pending]
) -> Finishing:
    """Only a few wait at a time, so that memory does not grow with the run."""
    shards = shards_of(jobs, workers)
    done: SimpleQueue[tuple[JobShard, Pending]] = SimpleQueue()
    held = set()  # Dask drops a task whose future nobody holds

    def hand_over(shard: JobShard) -> None:
        held.add(future := submit(shard))
        future.add_done_callback(lambda _: done.put((shard, future)))

    while True:
        with suppress(BrokenExecutor):  # a worker died: the cases that are left end in `error`
            for shard in islice(shards, workers * _WAITING_A_WORKER - len(held)):
                hand_over(shard)
        if not held:
            return
        shard, future = done.get()
        held.remove(future)
        yield shard, future.result


def wait_for(finishing: Finishing, jobs: Sequence[Job]) -> bool:
    """False if a case stopped the run before all were done. A full disk is raised."""
    ledger = Ledger(jobs[0].run)

    def sizes() -> Iterator[int]:
        for shard, result in finishing:
            try:
                result()
            except Exception as error:  # any other leaves its cases unsealed, to end in `error`
                if is_full_disk(error):
                    raise
            yield len(shard.jobs)
            if ledger.stopped():
                return

    progress.count_off((None for size in sizes() for _ in range(size)), len(jobs))
    return not ledger.stopped()
