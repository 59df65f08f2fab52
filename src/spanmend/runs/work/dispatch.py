"""A job, from its start to its seal."""

from contextlib import closing
from typing import Any

from spanmend.files import is_full_disk
from spanmend.records.folder import RunFolder
from spanmend.records.locks import as_worker
from spanmend.runs.elsewhere import claimed
from spanmend.runs.job import Job
from spanmend.runs.settings import regenerates
from spanmend.runs.sharing import JobShard
from spanmend.runs.work.agent import AgentWork
from spanmend.runs.work.case import CaseWork
from spanmend.runs.work.fix import FixWork
from spanmend.runs.work.regenerate import RegenerateWork
from spanmend.runs.work.repair import RepairWork
from spanmend.runs.work.replay import ReplayWork
from spanmend.runs.work.stages import Stages

_WORK: dict[str, type[CaseWork[Any]]] = {
    "replay": ReplayWork,
    "repair": RepairWork,
    "regenerate": RegenerateWork,
    "fix": FixWork,
    "run": AgentWork,
}


def work_through(shard: JobShard, stages: Stages) -> None:
    for job in shard.jobs:
        work_on(job, stages)


def work_on(job: Job, stages: Stages) -> None:
    with as_worker(RunFolder(job.run)), claimed(job) as to_do:
        if to_do:
            _work_on(job, stages)


def _work_on(job: Job, stages: Stages) -> None:
    """A failure of the sandbox or the model, or a bug, ends this case in `error` and no other."""
    kind = _WORK["regenerate" if regenerates(job.settings) else job.settings.flow]
    with closing(kind(job, job.settings, stages)) as work:
        for part in (work.run, work.answer_questions):
            try:
                part()
            except Exception as error:
                if is_full_disk(error):
                    raise
                work.fail(error)
        stages.seal(work.seal)
