"""Work that is tried again. The engine says what to repeat, and is handed what repeats it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar

T = TypeVar("T")


class TryAgain(Exception):
    """This try failed, and another may not."""


class Repeat(Protocol):
    def __call__(self, once: Callable[[], T], times: int) -> T:
        """Call `once` until it raises no TryAgain, at most `times` times. Raises the last one."""


def repeat_plainly(once: Callable[[], T], times: int) -> T:
    for _ in range(times - 1):
        with suppress(TryAgain):
            return once()
    return once()
