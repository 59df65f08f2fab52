"""The options that spanmend's tasks share."""

from typing import Any, TypedDict

from prefect import Task
from prefect.cache_policies import NO_CACHE, CachePolicy
from prefect.client.schemas.objects import State, TaskRun

from spanmend.retries import TryAgain


class _Options(TypedDict):
    cache_policy: CachePolicy
    persist_result: bool


UNCACHED = _Options(cache_policy=NO_CACHE, persist_result=False)
"""The run folder holds the results. Keeping them would also make Prefect hash live sandboxes."""


def raised_try_again(task: Task[..., Any], run: TaskRun, state: State[Any]) -> bool:
    """Only TryAgain earns a retry. Any other failure would come back."""
    return isinstance(state.result(raise_on_failure=False), TryAgain)
