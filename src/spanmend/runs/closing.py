"""Finish a run once its workers are done."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime

from spanmend.errors import EnvironmentFailure
from spanmend.records.files import write_model
from spanmend.records.folder import RunFolder
from spanmend.records.manifest import Totals
from spanmend.records.seal import is_sealed, seal_run
from spanmend.runs.job import Job
from spanmend.runs.work import CaseWork


def close_run(jobs: Sequence[Job]) -> RunFolder:
    """Every case ends: one whose worker died without a result ends in `error`."""
    ended: Counter[str] = Counter()
    steps_executed = 0
    for job in jobs:
        if not is_sealed(job.folder):
            with closing(CaseWork(job)) as work:
                work.fail(EnvironmentFailure("a worker process died before the case was done"))
                work.seal()
        result = job.folder.result()
        ended[result.ended] += 1
        steps_executed += result.steps_executed
    run = RunFolder(jobs[0].run)
    totals = Totals(cases=len(jobs), ended=dict(ended), steps_executed=steps_executed)
    finished = {"finished": datetime.now(UTC), "totals": totals}
    write_model(run.manifest_file, run.manifest().model_copy(update=finished))
    seal_run(run)
    return run
