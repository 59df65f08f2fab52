"""The flows `replay`, `repair`, `fix` and `run`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from spanmend.blocks.named import VAULT, run_store, with_blocks
from spanmend.flows.artifacts import show_run, showing_progress
from spanmend.flows.dask import cluster_at, work_on_cluster
from spanmend.flows.finish import finish
from spanmend.flows.parameters import flow
from spanmend.flows.pool import task_pool
from spanmend.runs import sharing, workers
from spanmend.runs.job import Batch, Job
from spanmend.runs.opening import open_run
from spanmend.runs.settings import (
    FixSettings,
    RepairSettings,
    ReplaySettings,
    RunSettings,
    Settings,
)
from spanmend.tasks.stages import work_on_cases


@flow()
def replay(settings: ReplaySettings) -> str:
    """Replay recorded runs, and say where they diverge. Returns the run folder."""
    return run_cases(settings)


@flow()
def repair(settings: RepairSettings) -> str:
    """Find the shortest span that repairs each failed run. Returns the run folder."""
    return run_cases(settings)


@flow()
def fix(settings: FixSettings) -> str:
    """Reproduce one step of each run, and try fixes for it. Returns the run folder."""
    return run_cases(settings)


@flow()
def run(settings: RunSettings) -> str:
    """Let an agent work on a goal, and check its claim. Returns the run folder."""
    return run_cases(settings)


def _open(settings: Settings) -> AbstractContextManager[Batch]:
    return open_run(settings, VAULT, run_store(settings))


def run_cases(
    settings: Settings, opening: Callable[[Settings], AbstractContextManager[Batch]] = _open
) -> str:
    """The body of a flow. Returns the run folder."""
    address = getattr(settings, "dask", "")
    with (
        cluster_at(address) if address else nullcontext() as cluster,
        opening(with_blocks(settings)) as batch,
    ):
        with showing_progress("cases"):
            if batch.jobs:
                work_on_cluster(cluster, batch.jobs, VAULT) if cluster else _work(batch.jobs)
        return finish(batch, VAULT, show_run)


def _work(jobs: list[Job]) -> None:
    count = workers.how_many(jobs[0].settings, len(jobs))
    with task_pool(count) as runner, workers.killed_on_interruption() as kill:
        finishing = sharing.submitted(
            jobs,
            count,
            lambda shard: runner.submit(work_on_cases, {"shard": shard, "vault": VAULT}),
        )
        if not sharing.wait_for(finishing, jobs):
            kill()
