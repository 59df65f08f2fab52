"""The life of worker processes: none outlives the run, and no sandbox outlives its worker."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spanmend.collector import collect_rarely
from spanmend.logs import show_log
from spanmend.sandboxes import scratch
from spanmend.settings.common import OutputSettings

_MOST_BY_DEFAULT, _MOST_FOR_A_CASE = 8, 4
_CPU_LIMIT = Path("/sys/fs/cgroup/cpu.max")


def how_many(settings: OutputSettings, jobs: int) -> int:
    return max(1, min(_cores(settings), jobs))


def cores_for_each(settings: OutputSettings, jobs: int) -> int:
    """With fewer cases than cores, each case gets its share. A cluster's worker has one."""
    share = max(1, min(_cores(settings), _available_cores()) // how_many(settings, jobs))
    return 1 if getattr(settings, "dask", "") else min(share, _MOST_FOR_A_CASE)


def _cores(settings: OutputSettings) -> int:
    return getattr(settings, "jobs", 1) or min(_available_cores(), _MOST_BY_DEFAULT)


def _available_cores() -> int:
    """A container may see all of its host's cores, and be allowed only a few."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # `max` is no limit
        quota, period = map(int, _CPU_LIMIT.read_text().split())
        return max(1, min(cores, quota // period))
    return cores


def initialise() -> None:
    """Runs in each new worker. Ctrl-C is the parent's business, and the worker ends with it."""
    # A handler that does nothing, since SIG_IGN would be passed on to the sandbox's commands.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    collect_rarely()
    show_log()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


@contextmanager
def killed_on_interruption() -> Iterator[Callable[[], None]]:
    """Use it inside a pool's own `with`, which would wait for the cases under way.

    It gives the function that kills them, for a run that stops by itself.
    """
    others = set(multiprocessing.active_children())

    def kill() -> None:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
            worker.join()
        scratch.sweep()

    try:
        yield kill
    except BaseException:
        kill()
        raise


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
