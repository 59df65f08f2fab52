"""The flows of `spanmend study`."""

from typing import Any

from spanmend.blocks.named import VAULT, run_store, with_sandbox_block
from spanmend.flows.artifacts import showing_progress
from spanmend.flows.flow_runs import announced, conclude, flow_runs_start
from spanmend.flows.parameters import flow
from spanmend.flows.submitting import submit_here
from spanmend.studies.opening import open_study
from spanmend.studies.settings import AuditSettings, ControlledSettings, StudySettings
from spanmend.tasks.study_shard import study_shard


@flow(name="study-controlled")
def controlled(settings: ControlledSettings) -> Any:
    """Generate failures, find their minimal spans, and compare repair units. Returns the folder."""
    return _run(settings)


@flow(name="study-audit")
def audit(settings: AuditSettings) -> Any:
    """Compare repair units on an earlier run's failures, and audit it. Returns the folder."""
    return _run(with_sandbox_block(settings))


def _run(settings: StudySettings) -> Any:
    with announced(open_study(settings, VAULT, run_store(settings), flow_runs_start())) as batch:
        with showing_progress("shards"):
            submit_here(study_shard, batch.jobs)
        return conclude(batch)
