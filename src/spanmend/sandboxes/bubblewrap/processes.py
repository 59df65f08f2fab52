"""The processes of one machine, seen from the host through the machine's own /proc."""

import os
import signal
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from spanmend.errors import EnvironmentFailure

_SECONDS_TO_DIE = 10


@dataclass(frozen=True)
class Process:
    pid: int
    started: int
    """Tells a process from a later one that was given the same pid."""


class Processes:
    """Pids here are the machine's. Pid 1, the driver, is never listed."""

    def __init__(self, proc: Path) -> None:
        # Held open, it stays this machine's /proc even if the host reuses the pid in its path.
        self._proc = os.open(proc, os.O_RDONLY | os.O_DIRECTORY)

    def parents(self) -> dict[Process, int]:
        """Each living process, with its parent's pid."""
        found = {}
        for name in os.listdir(self._proc):  # noqa: PTH208 - a descriptor, not a path
            if name.isdigit() and name != "1":
                with suppress(FileNotFoundError, ProcessLookupError):
                    stat = os.open(f"{name}/stat", os.O_RDONLY, dir_fd=self._proc)
                    with os.fdopen(stat, "rb") as file:
                        fields = file.read().rpartition(b")")[2].split()
                    state, parent, threads, started = fields[0], fields[1], fields[17], fields[19]
                    if state not in (b"Z", b"X") or int(threads) > 1:
                        found[Process(int(name), int(started))] = int(parent)
        return found

    def send(self, pid: int, number: signal.Signals) -> None:
        with suppress(FileNotFoundError, ProcessLookupError):
            handle = os.open(str(pid), os.O_RDONLY | os.O_DIRECTORY, dir_fd=self._proc)
            try:
                signal.pidfd_send_signal(handle, number)
            finally:
                os.close(handle)

    def kill_newcomers(self, earlier: Collection[Process], shells: Collection[int] = ()) -> None:
        """Kill all but `earlier` and their descendants. Of `shells`, spare only the shells."""
        deadline = time.monotonic() + _SECONDS_TO_DIE
        while doomed := self._newcomers(earlier, shells):
            if time.monotonic() > deadline:
                raise EnvironmentFailure("the processes of a step that timed out would not end")
            for pid in doomed:
                self.send(pid, signal.SIGKILL)
            time.sleep(0.001)

    def _newcomers(self, earlier: Collection[Process], shells: Collection[int]) -> list[int]:
        parents = {p: parent for p, parent in self.parents().items() if p.pid not in shells}
        spared = {process.pid for process in parents if process in earlier}
        while children := {p.pid for p, parent in parents.items() if parent in spared} - spared:
            spared |= children
        # Parents first, or one would go on to its next command when its child dies.
        oldest_first = sorted(parents, key=lambda process: (process.started, process.pid))
        return [process.pid for process in oldest_first if process.pid not in spared]

    def close(self) -> None:
        os.close(self._proc)
