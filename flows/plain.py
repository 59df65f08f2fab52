"""The same flow without Prefect, for `--no-prefect`."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, as_completed

from spanmend.errors import InputError
from spanmend.reports.run_report import write_reports
from spanmend.runs import progress, workers
from spanmend.runs.closing import close_run
from spanmend.runs.opening import open_run
from spanmend.runs.settings import ReplaySettings
from spanmend.runs.work import Stages, work_on


def run_plainly(settings: ReplaySettings) -> str:
    """With one job, all of it happens in this process. Returns the run folder."""
    if settings.sandbox_block or settings.run_store_block:
        raise InputError("blocks are kept by Prefect, so they cannot be used with --no-prefect")
    jobs = open_run(settings)
    if (count := workers.how_many(jobs)) == 1:
        progress.wait_for((work_on(job, Stages()) for job in jobs), len(jobs))
    else:
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), workers.initialise)
        with pool, workers.killed_on_interruption():
            futures = [pool.submit(work_on, job, Stages()) for job in jobs]
            progress.wait_for(as_completed(futures), len(jobs))
    run = close_run(jobs)
    write_reports(run)
    return str(run.path)
