"""Do work ahead of need, on the cores that no other case is using.

Such work is neither counted nor traced until it is asked for, so a case's records are the same on
any number of cores.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

from spanmend.sandboxes.abandoning import ABANDONED

T = TypeVar("T")


@dataclass(frozen=True)
class Begun(Generic[T]):
    future: Future[T]
    abandoned: threading.Event
    secrets_known: int
    """As it began. Its result may show one that has been learnt since."""

    def abandon(self) -> None:
        self.future.cancel()
        self.abandoned.set()


class IdleCores:
    def __init__(self, count: int, secrets_known: Callable[[], int] = lambda: 0) -> None:
        """`count` includes the case's own core, which is idle while it waits for a result."""
        self.count, self.secrets_known = count, secrets_known
        self._threads = ThreadPoolExecutor(count)
        self._unfinished: set[threading.Event] = set()

    def begin(self, work: Callable[[], T]) -> Begun[T]:
        """Work begins in the order in which it is given."""

        def abandonable() -> T:
            ABANDONED.set(abandoned)
            return work()

        known = self.secrets_known()
        self._unfinished.add(abandoned := threading.Event())
        future = self._threads.submit(abandonable)
        future.add_done_callback(lambda _: self._unfinished.discard(abandoned))
        return Begun(future, abandoned, known)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for abandoned in self._unfinished.copy():
            abandoned.set()
        self._threads.shutdown()
