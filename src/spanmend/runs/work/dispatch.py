"""A job, from its start to its seal."""

from contextlib import closing
from typing import Any

from spanmend.records.result import Ending
from spanmend.runs.job import Job
from spanmend.runs.work.agent import AgentWork
from spanmend.runs.work.case import CaseWork
from spanmend.runs.work.fix import FixWork
from spanmend.runs.work.repair import RepairWork
from spanmend.runs.work.replay import ReplayWork
from spanmend.runs.work.stages import Stages

_WORK: dict[str, type[CaseWork[Any]]] = {
    "replay": ReplayWork,
    "repair": RepairWork,
    "fix": FixWork,
    "run": AgentWork,
}


def work_on(job: Job, stages: Stages) -> Ending | None:
    """A failure of the sandbox or the model, or a bug, ends this case in `error` and no other."""
    with closing(_WORK[job.settings.flow](job, job.settings, stages)) as work:
        try:
            work.run()
        except Exception as error:
            work.fail(error)
        stages.seal(work.seal)
        return work.ended
