"""Lets whoever called a flow watch it, since a callback cannot be a flow parameter."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from spanmend.runs.job import Job
from spanmend.runs.ledger import Ledger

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


def wait_for(finishing: Iterable[object], jobs: Sequence[Job]) -> bool:
    """False if a case stopped the run before all were done."""
    watcher = _watcher.get() or (lambda done, total: None)
    watcher(0, len(jobs))
    for done, _ in enumerate(finishing, 1):
        watcher(done, len(jobs))
        if Ledger(jobs[0].run).stopped():
            return False
    return True
