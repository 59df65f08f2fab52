"""Delta debugging: reduce a set that works to one from which no member can be left out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

Works = Callable[[tuple[T, ...]], bool | None]
"""Says whether a set works, or gives None if that cannot be told. It may be asked twice."""
Expect = Callable[[Iterable[tuple[T, ...]]], None]
"""Is told which sets will be tried next, for as long as none of them works."""


def reduce(
    members: Sequence[T], works: Works[T], expect: Expect[T] = lambda coming: None
) -> tuple[T, ...]:
    """Leave out ever smaller runs of members, the earlier ones first, while the rest still works.

    The whole set must work. So does the result, in which the members keep their order. Working
    need not be monotone, so single members are tried until none can go.
    """
    kept, size = tuple(members), max(1, len(members) // 2)
    while True:
        before, at = len(kept), 0
        while at < len(kept):
            expect(_while_none_works(kept, at, size))
            if works(rest := kept[:at] + kept[at + size :]):
                kept = rest
            else:
                at += size
        if size == 1 and len(kept) == before:
            return kept
        size = max(1, min(size, len(kept)) // 2)


def first_trials(members: tuple[T, ...]) -> Iterator[tuple[T, ...]]:
    """Give the sets that `reduce` will try, for as long as none of them works."""
    return _while_none_works(members, 0, max(1, len(members) // 2))


def _while_none_works(kept: tuple[T, ...], first: int, size: int) -> Iterator[tuple[T, ...]]:
    while size:
        yield from (kept[:at] + kept[at + size :] for at in range(first, len(kept), size))
        first, size = 0, min(size, len(kept)) // 2


def is_least(members: tuple[T, ...], works: Works[T]) -> bool:
    """Say whether the set is known not to work once any one member is left out."""
    return all(works(members[:at] + members[at + 1 :]) is False for at in range(len(members)))
