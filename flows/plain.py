"""The same flows with no Prefect server and no Prefect import, for `--no-prefect` and the API."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from spanmend.errors import InputError
from spanmend.flows.finish import finish
from spanmend.flows.pipelines import PIPELINES
from spanmend.runs import sharing, workers
from spanmend.runs.opening import open_run
from spanmend.runs.sharing import J, JobShard
from spanmend.settings.common import OutputSettings
from spanmend.settings.flows import Settings
from spanmend.settings.vault import Vault
from spanmend.stages.job import Job
from spanmend.studies.opening import open_study
from spanmend.studies.settings import StudySettings
from spanmend.studies.shards import work_on_shards
from spanmend.tasks.plain import Tasks


def run_plainly(settings: Settings) -> str:
    """With one job, all of it happens in this process. Returns the run folder."""
    _refuse_what_needs_prefect(settings)
    with open_run(settings, Vault()) as batch:
        _submit(work_on_cases, batch.jobs)
        return finish(batch, Vault())


def study_plainly(settings: StudySettings) -> str:
    _refuse_what_needs_prefect(settings)
    with open_study(settings, Vault()) as batch:
        _submit(partial(work_on_shards, vault=Vault()), batch.jobs)
        return finish(batch, Vault())


def work_on_cases(shard: JobShard[Job]) -> None:
    for job in sharing.in_hand(shard):
        PIPELINES[job.settings.flow](job, Tasks())


def _refuse_what_needs_prefect(settings: OutputSettings) -> None:
    if any(value for name, value in settings if name.endswith("_block")):
        raise InputError("blocks are kept by Prefect, so they cannot be used with --no-prefect")
    if getattr(settings, "dask", ""):
        raise InputError("Prefect hands the cases to Dask, so --dask cannot go with --no-prefect")


def _submit(work: Callable[[JobShard[J]], None], jobs: Sequence[J]) -> None:
    if not jobs:
        return
    if (count := workers.how_many(jobs[0].settings, len(jobs))) == 1:
        sharing.work_here(jobs, work)
        return
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(count, spawn, workers.initialise) as pool:
        sharing.hand_out(jobs, count, lambda shard: pool.submit(work, shard))
