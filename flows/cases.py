"""The flows `replay`, `explain`, `repair`, `fix` and `run`.

Each opens a run, submits an outer task for each case, and finishes the run. The stages that such a
task goes through are in `pipelines.py`.
"""

from contextlib import AbstractContextManager
from typing import Any

from spanmend.blocks.named import VAULT, run_store, with_blocks
from spanmend.flows.flow_runs import announced, conclude, flow_runs_start
from spanmend.flows.parameters import flow
from spanmend.flows.pipelines import PIPELINES, explain_case, fix_case, repair_case, run_case
from spanmend.flows.submitting import case_workers
from spanmend.runs.holding import Batch
from spanmend.runs.opening import open_run
from spanmend.settings.flows import (
    ExplainSettings,
    FixSettings,
    RepairSettings,
    ReplaySettings,
    RunSettings,
    Settings,
)
from spanmend.stages.job import Job


@flow()
def replay(settings: ReplaySettings) -> Any:
    """Replay recorded runs, and say where they diverge. Returns the run folder."""
    with case_workers(settings.dask) as submit, _open(settings) as batch:
        # A run folder is repeated with the pipeline that made it.
        submit(PIPELINES[batch.settings.flow], batch.jobs)
        return conclude(batch)


@flow()
def explain(settings: ExplainSettings) -> Any:
    """Find which step and which lines made each run fail. Returns the run folder."""
    with case_workers(settings.dask) as submit, _open(settings) as batch:
        submit(explain_case, batch.jobs)
        return conclude(batch)


@flow()
def repair(settings: RepairSettings) -> Any:
    """Find the shortest span that repairs each failed run. Returns the run folder."""
    with case_workers(settings.dask) as submit, _open(settings) as batch:
        submit(repair_case, batch.jobs)
        return conclude(batch)


@flow()
def fix(settings: FixSettings) -> Any:
    """Reproduce one step of each run, and try fixes for it. Returns the run folder."""
    with case_workers(settings.dask) as submit, _open(settings) as batch:
        submit(fix_case, batch.jobs)
        return conclude(batch)


@flow()
def run(settings: RunSettings) -> Any:
    """Let an agent work on a goal, and check its claim. Returns the run folder."""
    with case_workers() as submit, _open(settings) as batch:
        submit(run_case, batch.jobs)
        return conclude(batch)


def _open(settings: Settings) -> AbstractContextManager[Batch[Settings, Job]]:
    return announced(open_run(with_blocks(settings), VAULT, run_store(settings), flow_runs_start()))
