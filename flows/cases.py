"""The flows `replay` and `repair`."""

from prefect import flow
from prefect.futures import as_completed
from prefect.task_runners import ProcessPoolTaskRunner

from spanmend.blocks.named import run_store, with_sandbox_block
from spanmend.reports.run_report import write_reports
from spanmend.runs import progress, workers
from spanmend.runs.closing import close_run
from spanmend.runs.opening import open_run
from spanmend.runs.settings import RepairSettings, ReplaySettings
from spanmend.tasks.stages import work_on_case


@flow(persist_result=False)
def replay(settings: ReplaySettings) -> str:
    """Replay recorded runs, and say where they diverge. Returns the run folder."""
    return _run(settings)


@flow(persist_result=False)
def repair(settings: RepairSettings) -> str:
    """Find the shortest span that repairs each failed run. Returns the run folder."""
    return _run(settings)


def _run(settings: ReplaySettings) -> str:
    jobs = open_run(with_sandbox_block(settings), run_store(settings))
    # Made here and not in the decorator, since its size is one of the settings.
    runner: ProcessPoolTaskRunner = ProcessPoolTaskRunner(
        workers.how_many(jobs), initializer=workers.initialise
    )
    with runner, workers.killed_on_interruption():
        futures = [runner.submit(work_on_case, {"job": job}) for job in jobs]
        progress.wait_for(as_completed([*futures]), len(jobs))
    run = close_run(jobs)
    write_reports(run)
    return str(run.path)
