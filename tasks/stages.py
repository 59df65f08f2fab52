"""One outer task for a case, in a worker process, with its stages nested inside it."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from spanmend.records.result import Ending
from spanmend.runs.job import Job
from spanmend.runs.work import CaseWork, Stages, work_on

# The run folder holds the results. Persisting them would also make Prefect hash live sandboxes.
_stage = task(cache_policy=NO_CACHE, persist_result=False)


@_stage
def replay_prefix(work: CaseWork) -> None:
    work.replay_prefix()


@_stage
def span_search(work: CaseWork) -> None:
    work.span_search()


@_stage
def verify(work: CaseWork) -> None:
    work.verify()


@_stage
def seal(work: CaseWork) -> Ending:
    return work.seal()


@task(cache_policy=NO_CACHE, persist_result=False, task_run_name="case {job.case_id}")
def work_on_case(job: Job) -> Ending:
    return work_on(job, Stages(replay_prefix, span_search, verify, seal))
