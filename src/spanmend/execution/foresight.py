"""Judge the states that will probably be asked for next, on idle cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Generic, TypeVar

from spanmend.execution.idle_cores import Begun, IdleCores

K = TypeVar("K")
T = TypeVar("T")


class Foresight(Generic[K, T]):
    def __init__(self, cores: IdleCores, work: Callable[[K], T]) -> None:
        self._cores, self._work = cores, work
        self._begun: list[tuple[K, Begun[T]]] = []
        self._running: list[Future[T]] = []
        """Work that has been abandoned, and has yet to end."""

    def __contains__(self, key: K) -> bool:
        return any(each == key for each, _ in self._begun)

    def expect(self, keys: Iterable[K]) -> None:
        """Work on the first few, in order. A key that is named twice is worked on twice.

        Other work that is under way is abandoned. What is finished is kept for a while, since it
        may yet be asked for.
        """
        wanted, earlier, self._begun = [*islice(keys, 2 * self._cores.count)], self._begun, []
        earlier = [(key, begun) for key, begun in earlier if not begun.future.cancel()]
        found = [_pop(earlier, key) for key in wanted]
        for key, begun in earlier[-4 * self._cores.count :]:
            if begun.future.done():
                self._begun.append((key, begun))
        for _, begun in earlier:
            begun.abandon()
        abandoned = (*self._running, *(begun.future for _, begun in earlier))
        self._running = [each for each in abandoned if each.running()]
        for key, under_way in zip(wanted, found, strict=True):
            self._begun.append((key, under_way or self._cores.begin(partial(self._work, key))))

    def take(self, key: K) -> T | None:
        """Wait for the result. None means that the caller must do the work itself."""
        if (begun := _pop(self._begun, key)) and begun.secrets_known == self._cores.secrets_known():
            with suppress(CancelledError):
                return begun.future.result()
        elif begun:
            begun.abandon()
        return None

    def stop(self) -> None:
        """Forget all work, and return once none is running."""
        self.expect(())
        self._begun = []
        wait(self._running)


def _pop(begun: list[tuple[K, Begun[T]]], key: K) -> Begun[T] | None:
    index = next((index for index, (each, _) in enumerate(begun) if each == key), None)
    return None if index is None else begun.pop(index)[1]
