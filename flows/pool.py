"""Prefect's pool of worker processes, for workers that may be killed."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect.task_runners import ProcessPoolTaskRunner

from spanmend.runs import workers


@contextmanager
def task_pool(count: int) -> Iterator[ProcessPoolTaskRunner]:
    """Made in a flow's body and not in its decorator, since its size is one of the settings."""
    with ProcessPoolTaskRunner(count, initializer=workers.initialise) as runner:
        # A worker killed as it sends an event keeps this queue's lock, and Python would wait for
        # that lock for ever as it exits. Prefect has no public way to the queue.
        if queue := getattr(runner, "_subprocess_message_queue", None):
            queue.cancel_join_thread()
        yield runner
