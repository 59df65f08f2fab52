"""The flows of `spanmend study`."""

from prefect.futures import as_completed

from spanmend.blocks.named import VAULT, run_store, with_sandbox_block
from spanmend.flows.artifacts import show_run, showing_progress
from spanmend.flows.finish import finish_study
from spanmend.flows.parameters import flow
from spanmend.flows.pool import task_pool
from spanmend.runs import progress, workers
from spanmend.studies.running import open_study
from spanmend.studies.settings import AuditSettings, ControlledSettings, StudySettings
from spanmend.tasks.stages import study_shard


@flow(name="study-controlled")
def controlled(settings: ControlledSettings) -> str:
    """Generate failures, find their minimal spans, and compare repair units. Returns the folder."""
    return _run(settings)


@flow(name="study-audit")
def audit(settings: AuditSettings) -> str:
    """Compare repair units on an earlier run's failures, and audit it. Returns the folder."""
    return _run(with_sandbox_block(settings))


def _run(settings: StudySettings) -> str:
    with open_study(settings, VAULT, run_store(settings)) as study:
        pool = task_pool(workers.how_many(settings, len(study.jobs)))
        with showing_progress("shards"), pool as runner, workers.killed_on_interruption():
            futures = [
                runner.submit(study_shard, {"job": job, "vault": VAULT}) for job in study.jobs
            ]
            progress.count_off(
                (future.result() for future in as_completed([*futures])), len(futures)
            )
        path = finish_study(study, VAULT)
        show_run(study.run)
        return path
