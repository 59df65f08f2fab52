"""Work that is tried again. The engine offers one try, and a flow says what repeats it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Generic, ParamSpec, Protocol, TypeVar

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class TryAgain(Exception):
    """This try failed, and another may not."""


class Retryable(Protocol[P, R]):
    """A Prefect task that is retried after TryAgain, or a PlainTask."""

    def with_options(self, *, retries: int) -> Callable[P, R]: ...


class PlainTask(Generic[P, R]):
    """A stand-in for a Prefect task with retries, where there is no Prefect."""

    def __init__(self, once: Callable[P, R]) -> None:
        self._once = once

    def with_options(self, *, retries: int) -> Callable[P, R]:
        def retrying(*arguments: P.args, **keywords: P.kwargs) -> R:
            for _ in range(retries):
                with suppress(TryAgain):
                    return self._once(*arguments, **keywords)
            return self._once(*arguments, **keywords)

        return retrying
