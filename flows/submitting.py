"""Submit a flow's outer tasks, to worker processes here or to a Dask cluster, and wait for them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from prefect import Task

from spanmend.blocks.named import VAULT
from spanmend.flows.artifacts import showing_progress
from spanmend.flows.dask import cluster_at, work_on_cluster
from spanmend.flows.pool import task_pool
from spanmend.runs import sharing, workers
from spanmend.runs.sharing import J
from spanmend.stages.job import Job
from spanmend.tasks.plain import Pipeline
from spanmend.tasks.work_on_cases import work_on_cases


@contextmanager
def case_workers(dask: str = "") -> Iterator[Callable[[Pipeline, Sequence[Job]], None]]:
    """Give the function that runs a pipeline on jobs. A cluster is reached before a run is made."""
    with cluster_at(dask) if dask else nullcontext() as cluster:

        def submit(pipeline: Pipeline, jobs: Sequence[Job]) -> None:
            with showing_progress("cases"):
                if cluster and jobs:
                    work_on_cluster(cluster, pipeline, jobs, VAULT)
                else:
                    submit_here(work_on_cases, jobs, pipeline=pipeline)

        yield submit


def submit_here(task: Task[..., Any], jobs: Sequence[J], **parameters: object) -> None:
    """Run the task for each shard of the jobs, in a pool of processes. A lone job runs in this
    one, since a worker takes seconds to start."""
    shared = {**parameters, "vault": VAULT}
    if len(jobs) == 1:
        sharing.work_here(jobs, lambda shard: task(shard=shard, **shared))
    elif jobs:
        with task_pool(count := workers.how_many(jobs[0].settings, len(jobs))) as pool:
            sharing.hand_out(jobs, count, lambda s: pool.submit(task, {"shard": s, **shared}))
