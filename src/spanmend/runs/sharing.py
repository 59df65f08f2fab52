"""Share a run's jobs out among workers, and count them off."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import nullcontext, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Generic, Protocol, TypeVar

from spanmend import activity, progress
from spanmend.files import is_full_disk
from spanmend.records.folder import RunFolder
from spanmend.records.ledger import Ledger
from spanmend.records.locks import as_worker
from spanmend.runs.elsewhere import claimed
from spanmend.runs.workers import killed_on_interruption
from spanmend.settings.common import OutputSettings
from spanmend.stages.job import Job

_SHARDS_A_WORKER, _LARGEST_SHARD = 12, 200
_WAITING_A_WORKER = 8


class Work(Protocol):
    """A job: one case of a run, or one shard of a study."""

    @property
    def run(self) -> Path: ...

    @property
    def settings(self) -> OutputSettings: ...

    @property
    def name(self) -> str: ...

    @property
    def small(self) -> bool:
        """Whether it takes less than a task costs, so that it may share one."""


J = TypeVar("J", bound=Work)


class JobShard(Generic[J]):
    """The jobs of one task. This is no dataclass, since Prefect would walk through every field."""

    def __init__(self, jobs: Sequence[J]) -> None:
        self.jobs = jobs
        self.name = jobs[0].name + (f" and {len(jobs) - 1} more" if len(jobs) > 1 else "")


class Pending(Protocol):
    def add_done_callback(self, fn: Callable[[Any], None], /) -> None: ...

    def result(self) -> object: ...


Finishing = Iterator[tuple[JobShard[J], Callable[[], object]]]
"""Each shard, with what gives its result or raises its failure."""


def shards_of(jobs: Sequence[J], workers: int) -> Iterator[JobShard[J]]:
    """Small cases go together, since a task would cost more than one of them does."""
    yield from (JobShard([job]) for job in jobs if not job.small)
    small = [job for job in jobs if job.small]
    size = min(len(small) // (workers * _SHARDS_A_WORKER), _LARGEST_SHARD) or 1
    yield from (JobShard(small[first : first + size]) for first in range(0, len(small), size))


def hand_out(jobs: Sequence[J], count: int, submit: Callable[[JobShard[J]], Pending]) -> None:
    """Run the jobs on a pool of so many processes. Call it inside that pool's own `with`."""
    with killed_on_interruption() as kill:
        if not wait_for(submitted(jobs, count, submit), jobs):
            kill()


def work_here(jobs: Sequence[J], work: Callable[[JobShard[J]], object]) -> None:
    wait_for(((shard, partial(work, shard)) for shard in shards_of(jobs, 1)), jobs)


def in_hand(shard: JobShard[J]) -> Iterator[J]:
    """In a worker, give each job that is still to be done, and hold its locks meanwhile."""
    for index, job in enumerate(shard.jobs):
        claim = claimed(job) if isinstance(job, Job) and job.elsewhere else nullcontext(True)
        with as_worker(RunFolder(job.run)), claim as to_do:
            if to_do:
                with activity.doing("", case=job.name) as working:
                    working.cases_before = index
                    yield job


def submitted(
    jobs: Sequence[J], workers: int, submit: Callable[[JobShard[J]], Pending]
) -> Finishing[J]:
    """Submit the shards a few at a time, so that memory does not grow with the run."""
    shards = shards_of(jobs, workers)
    done: SimpleQueue[tuple[JobShard[J], Pending]] = SimpleQueue()
    held = set()  # Dask drops a task whose future nobody holds

    def hand_over(shard: JobShard[J]) -> None:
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


def wait_for(finishing: Finishing[J], jobs: Sequence[J]) -> bool:
    """Count the jobs off. Returns False if a case stopped the run before all were done."""
    ledger = Ledger(jobs[0].run)

    def sizes() -> Iterator[int]:
        for shard, result in finishing:
            try:
                result()
            except Exception as error:
                # Any other leaves its cases unsealed, to end in `error`. A study has no such end.
                if is_full_disk(error) or not isinstance(shard.jobs[0], Job):
                    raise
            yield len(shard.jobs)
            if ledger.stopped():
                return

    progress.count_off((None for size in sizes() for _ in range(size)), len(jobs))
    return not ledger.stopped()
