"""One outer task for a case or a shard, in a worker process, with the stages nested in it."""

import gc
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun

from spanmend.repeat import Repeat, TryAgain
from spanmend.runs.sharing import JobShard
from spanmend.runs.vault import Vault
from spanmend.runs.work.dispatch import work_through
from spanmend.runs.work.stages import Stages
from spanmend.studies.running import ShardJob, work_on_shard

T = TypeVar("T")


def _stage(name: str) -> Task[[Callable[[], Any]], Any]:
    """A task that runs the stage it is handed. The run folder holds the results: persisting them
    would also make Prefect hash live sandboxes."""

    def run(stage: Callable[[], Any]) -> Any:
        return stage()

    run.__qualname__ = name  # Prefect tells tasks apart by it
    return Task(run, name=name, cache_policy=NO_CACHE, persist_result=False)


replay_prefix = _stage("replay_prefix")
span_search = _stage("span_search")
attempt_fix = _stage("attempt_fix")
ask_model = _stage("ask_model")
run_agent = _stage("run_agent")
verify = _stage("verify")
seal = _stage("seal")


def _by_retries(stage: Task[[Callable[[], Any]], Any]) -> Repeat:
    def repeat(once: Callable[[], T], times: int) -> T:
        retrying = stage.with_options(retries=times - 1, retry_condition_fn=_is_worth_a_retry)
        result: T = retrying(once)
        return result

    return repeat


def _is_worth_a_retry(task: Task[..., Any], run: TaskRun, state: State[Any]) -> bool:
    return isinstance(state.result(raise_on_failure=False), TryAgain)


@cache
def _spare_the_collector() -> None:
    """Or each of its full passes would walk through all that importing Prefect made."""
    gc.freeze()


@task(cache_policy=NO_CACHE, persist_result=False, task_run_name="{shard.name}")
def work_on_cases(shard: JobShard, vault: Vault) -> None:
    """The stages of small cases that share a task are plain calls."""
    _spare_the_collector()
    if len(shard.jobs) > 1:
        return work_through(shard, Stages(vault=vault))
    stages = Stages(
        replay_prefix=replay_prefix,
        span_search=span_search,
        run_agent=run_agent,
        verify=verify,
        seal=seal,
        attempt_fix=_by_retries(attempt_fix),
        ask_model=_by_retries(ask_model),
        vault=vault,
    )
    return work_through(shard, stages)


@task(cache_policy=NO_CACHE, persist_result=False, task_run_name="shard {job.name}")
def study_shard(job: ShardJob, vault: Vault) -> None:
    work_on_shard(job, vault)
