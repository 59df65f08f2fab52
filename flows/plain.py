"""The same flows without Prefect, for `--no-prefect`."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial

from spanmend.errors import InputError
from spanmend.flows.finish import finish, finish_study
from spanmend.runs import progress, sharing, workers
from spanmend.runs.job import Job
from spanmend.runs.opening import open_run
from spanmend.runs.settings import OutputSettings, Settings
from spanmend.runs.vault import Vault
from spanmend.runs.work.dispatch import work_through
from spanmend.runs.work.stages import Stages
from spanmend.studies.running import open_study, work_on_shard
from spanmend.studies.settings import StudySettings


def run_plainly(settings: Settings) -> str:
    """With one job, all of it happens in this process. Returns the run folder."""
    _refuse_what_needs_prefect(settings)
    with open_run(settings, Vault()) as batch:
        if batch.jobs:
            _work(batch.jobs)
        return finish(batch, Vault())


def study_plainly(settings: StudySettings) -> str:
    _refuse_what_needs_prefect(settings)
    with open_study(settings, vault := Vault()) as study:
        if (count := workers.how_many(settings, total := len(study.jobs))) == 1:
            progress.count_off(map(partial(work_on_shard, vault=vault), study.jobs), total)
        else:
            with _pool(count) as pool, workers.killed_on_interruption():
                futures = [pool.submit(work_on_shard, job, vault) for job in study.jobs]
                progress.count_off((future.result() for future in as_completed(futures)), total)
        return finish_study(study, vault)


def _refuse_what_needs_prefect(settings: OutputSettings) -> None:
    if any(value for name, value in settings if name.endswith("_block")):
        raise InputError("blocks are kept by Prefect, so they cannot be used with --no-prefect")
    if getattr(settings, "dask", ""):
        raise InputError("Prefect hands the cases to Dask, so --dask cannot go with --no-prefect")


def _pool(count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), workers.initialise)


def _work(jobs: list[Job]) -> None:
    work = partial(work_through, stages=Stages())
    if (count := workers.how_many(jobs[0].settings, len(jobs))) == 1:
        sharing.wait_for(((each, partial(work, each)) for each in sharing.shards_of(jobs, 1)), jobs)
        return
    with _pool(count) as pool, workers.killed_on_interruption() as kill:
        if not sharing.wait_for(sharing.submitted(jobs, count, partial(pool.submit, work)), jobs):
            kill()
