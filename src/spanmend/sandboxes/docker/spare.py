"""Start the next container while the last one works. A start is mostly waiting for the engine."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from spanmend.sandboxes.docker.link import DockerLink

_BEFORE_A_SPARE = 4
"""A case that needs no more containers than these would only waste one."""


class SpareContainer:
    def __init__(self, start: Callable[[], DockerLink]) -> None:
        self._start, self._taken = start, 0
        self._lock, self._thread = threading.Lock(), ThreadPoolExecutor(1)
        self._spare: Future[DockerLink] | None = None

    def take(self) -> DockerLink:
        """Give a container that has run nothing."""
        with self._lock:
            spare, self._taken = self._spare, self._taken + 1
            if self._taken > _BEFORE_A_SPARE:
                self._spare = self._thread.submit(self._start)
        return spare.result() if spare and not spare.exception() else self._start()

    def close(self) -> None:
        self._thread.shutdown()
        if self._spare and not self._spare.exception():
            self._spare.result().close()
