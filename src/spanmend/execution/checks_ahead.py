"""Judge the states that will probably be asked for next, on idle cores, where that is harmless.

Checks that run side by side can fail each other, through a lock or by being slow. So the first two
are watched for signs of that, and every state that was judged in company is remembered.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Generic, NamedTuple, TypeVar

from spanmend.environments.protocol import Verdict
from spanmend.execution.foresight import Foresight
from spanmend.execution.idle_cores import IdleCores

K = TypeVar("K", bound=Hashable)

_WORTH_A_THREAD = 0.2
"""A check that takes fewer seconds is mostly our own work, which threads do not share out."""
_MOST_FORESEEN, _MOST_SLOWED = 8, 1.5


class Timed(NamedTuple):
    verdict: Verdict
    seconds: float


class ChecksAhead(Generic[K]):
    def __init__(self, cores: IdleCores | None, judge: Callable[[K], Timed], alone: Timed) -> None:
        """With no cores, nothing is ever judged ahead. `alone` is the end state's first check."""
        is_worth_it = cores and alone.seconds > _WORTH_A_THREAD and not alone.verdict.passed
        self._foresight = Foresight(cores, judge) if cores and is_worth_it else None
        self._alone = alone
        self.judged: Container[K] = ()
        self.later: Sequence[K] = ()
        """These are judged whenever a core would have nothing else to do."""
        self.in_company: dict[K, None] = {}

    @property
    def is_on(self) -> bool:
        return self._foresight is not None

    def expect(self, keys: Iterable[K]) -> None:
        """They replace those that were expected before. Those already judged are passed over."""
        self.expect_again(self._unjudged(keys))

    def expect_again(self, keys: Iterable[K]) -> None:
        if self._foresight:
            first = [*islice(keys, _MOST_FORESEEN)]
            later = self._unjudged(key for key in self.later if key not in first)
            self._foresight.expect(chain(first, later))

    def try_company(self, end: K) -> list[Timed]:
        """Judge the end state twice at once. If one takes far longer than the other, or than it did
        alone, nothing is judged ahead from then on."""
        self.expect_again([end, end])
        both = [*filter(None, (self.take(end), self.take(end)))]
        times = [each.seconds for each in both]
        if len(both) < 2 or max(times) > _MOST_SLOWED * min(*times, self._alone.seconds):
            self.turn_off()
        return both

    def take(self, key: K) -> Timed | None:
        """None means that the caller must judge the state, and that nothing runs beside that."""
        if not self._foresight:
            return None
        if key not in self._foresight:
            self.expect_again([key])
        found = self._foresight.take(key)
        if not found or (found.verdict.timed_out and not self._alone.verdict.timed_out):
            self._foresight.stop()
            return None
        self.in_company[key] = None
        return found

    def stop(self) -> None:
        self.later = ()
        if self._foresight:
            self._foresight.stop()

    def turn_off(self) -> None:
        self.stop()
        self._foresight, self.in_company = None, {}

    def _unjudged(self, keys: Iterable[K]) -> Iterator[K]:
        named = set()
        for key in keys:
            if key not in self.judged and key not in named:
                named.add(key)
                yield key
