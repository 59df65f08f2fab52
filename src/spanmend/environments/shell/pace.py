"""Keep a replay's writes apart in time, as they were in the recording.

Python's bytecode, and any other cache that is keyed on whole seconds, takes a file for unchanged if
it is written again within the same second. Only a program that is not known can keep such a cache,
and it must write to do so. So the next step that may write waits for the next second only after
such a program has written. No file's time is ever changed.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from spanmend.cases.clock import carries_times, compares_seconds
from spanmend.environments.shell.programs import Reach, script_reach
from spanmend.sandboxes.protocol import COARSE_CLOCK, Machine

_TICK = time.clock_getres(COARSE_CLOCK) if sys.platform == "linux" else 0
"""Two writes within one tick of the kernel's clock would get the same time."""


def every_write_counts(steps: Sequence[str], setup: Sequence[str], check: str) -> bool:
    """Say whether two writes in one second may show even with no cache made between them.

    They do if a command compares files' seconds. They also do if a later `mv` can put the one file
    in the place of the other, of which there is a cache by then.
    """
    if any(map(compares_seconds, (*setup, *steps, check))):
        return True
    may_cache = any(script_reach(each) == Reach.UNKNOWN for each in (*setup, *steps))
    return may_cache and any(map(carries_times, steps))


class Pace:
    def __init__(self, machine: Machine, *, every_write: bool, not_before: float = 0) -> None:
        """With `every_write`, each step that writes gets a second of its own."""
        self._machine, self._every_write = machine, every_write
        self._not_before = not_before
        self._watched_until = 0.0

    @contextmanager
    def step(self, reach: Reach) -> Iterator[None]:
        if reach == Reach.READS:
            yield
            return
        self.wait()
        if watched := reach == Reach.UNKNOWN or self._every_write:
            self._machine.mark_time()
        yield
        self._not_before = time.time() + _TICK
        self._watched_until = self._not_before + 1 if watched else 0

    def not_before(self) -> float:
        """Return the time before which nothing may be written, here or in a fork."""
        if time.time() < self._watched_until:
            self._not_before = max(self._not_before, self._machine.next_second() + _TICK)
        self._watched_until = 0
        return self._not_before

    def put_off(self, until: float) -> None:
        self._not_before = max(self._not_before, until)

    def wait(self) -> None:
        time.sleep(max(0, self.not_before() - time.time()))
