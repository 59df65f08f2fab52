"""Finish a run once its workers are done."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime

from spanmend.errors import EnvironmentFailure
from spanmend.files import write_model
from spanmend.records.folder import RunFolder
from spanmend.records.manifest import Totals
from spanmend.records.seal import is_sealed
from spanmend.runs.job import Job
from spanmend.runs.ledger import Ledger
from spanmend.runs.vault import Vault
from spanmend.runs.work.case import CaseWork
from spanmend.runs.work.stages import Stages


def close_run(jobs: Sequence[Job], vault: Vault) -> RunFolder:
    """Every case ends: one that no worker finished ends in `error`."""
    run = RunFolder(jobs[0].run)
    ledger = Ledger(run.path)
    stopped = ledger.stopped()
    ledger.remove()
    ended: Counter[str] = Counter()
    steps_executed = 0
    for job in jobs:
        if not is_sealed(job.folder):
            _end_unfinished(
                job,
                vault,
                f"the run stopped: {stopped}"
                if stopped
                else "its worker died, or could not seal it",
            )
        result = job.folder.result()
        ended[result.ended] += 1
        steps_executed += result.steps_executed
    totals = Totals(cases=len(jobs), ended=dict(ended), steps_executed=steps_executed)
    finished = {"finished": datetime.now(UTC), "totals": totals, "stopped": stopped}
    write_model(run.manifest_file, run.manifest().model_copy(update=finished))
    return run


def _end_unfinished(job: Job, vault: Vault, why: str) -> None:
    with closing(CaseWork(job, job.settings, Stages(vault=vault))) as work:
        if job.excluded:
            work.run()
        else:
            work.fail(EnvironmentFailure(why))
        work.seal()
