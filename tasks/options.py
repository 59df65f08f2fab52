"""The options that spanmend's tasks share."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypedDict, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE, CachePolicy
from prefect.client.schemas.objects import State, TaskRun
from prefect.transactions import transaction

from spanmend.retries import TryAgain

P = ParamSpec("P")
R = TypeVar("R")


class _Options(TypedDict):
    cache_policy: CachePolicy
    persist_result: bool


UNCACHED = _Options(cache_policy=NO_CACHE, persist_result=False)
"""The run folder holds the results. Keeping them would also make Prefect hash live sandboxes."""


def stage_task(stage: Callable[P, R], **options: Any) -> Task[P, R]:
    """Make a task that stands whatever becomes of the tasks that are nested in it.

    A failed task rolls back its parent, so one failed attempt would show all of a case's tasks as
    rolled back. That stops at a transaction which has been committed.
    """

    @wraps(stage)
    def apart(*arguments: P.args, **keywords: P.kwargs) -> R:
        with transaction() as between:
            between.commit()
            return stage(*arguments, **keywords)

    return Task(apart, **UNCACHED, **options)


def raised_try_again(task: Task[..., Any], run: TaskRun, state: State[Any]) -> bool:
    """Only TryAgain earns a retry. Any other failure would come back."""
    return isinstance(state.result(raise_on_failure=False), TryAgain)
