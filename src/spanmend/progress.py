"""Lets whoever called a flow watch it, since a callback cannot be a flow parameter."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[int, int], None]
"""Is told how many cases are done, and of how many."""

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def current_watcher() -> Watcher:
    return _watcher.get() or (lambda done, total: None)


def count_off(finishing: Iterable[object], total: int) -> None:
    watcher = current_watcher()
    watcher(0, total)
    for done, _ in enumerate(finishing, 1):
        watcher(done, total)
