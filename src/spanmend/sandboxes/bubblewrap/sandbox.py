"""Machines on bubblewrap, each an overlay whose upper layer holds all that it has changed.

A snapshot is a copy of that upper layer, and a fork is a copy of the snapshot. Stacking snapshots
as lower layers would be cheaper, but renaming a folder of a lower layer fails and its hard links
split, so a fork would not behave like a replay.
"""

import math
import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from spanmend.cases.actions import Observation
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes import scratch
from spanmend.sandboxes.bubblewrap import launch, roots
from spanmend.sandboxes.bubblewrap.caps import WatchedCaps
from spanmend.sandboxes.bubblewrap.layers import (
    Contents,
    Fingerprint,
    fingerprint,
    follow_remount,
    newest_change,
)
from spanmend.sandboxes.bubblewrap.link import BubblewrapLink
from spanmend.sandboxes.output import KEPT_BYTES
from spanmend.sandboxes.protocol import COARSE_CLOCK, Input, SandboxOptions, Shell
from spanmend.sandboxes.session import Session


@contextmanager
def _failing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EnvironmentFailure(f"the sandbox failed: {error}") from error


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self, options: SandboxOptions, image: str | Path | None = None) -> None:
        launch.find_bubblewrap()
        self.options = options
        self.born = time.time_ns() - 10**8  # the clock of files lags a little
        with _failing():
            root = roots.unpacked(image) if image else None
            self.scratch = scratch.Scratch()
            root = root or roots.skeleton(self.scratch.new_folder())
        self.lower, self.image = root.path, root.image

    def boot(self) -> "BubblewrapMachine":
        upper = self.scratch.new_folder() / "upper"
        upper.mkdir()
        upper.chmod(0o755)
        return BubblewrapMachine(self, upper, frozenset())

    def copy(self, upper: Path) -> Path:
        target = self.scratch.new_folder() / "upper"
        launch.copy_layer(upper, target)
        return target

    def close(self) -> None:
        self.scratch.close()


@dataclass(frozen=True)
class Layer:
    sandbox: Bubblewrap
    upper: Path
    keyed: Fingerprint

    @property
    def size(self) -> int:
        return self.keyed.size

    def fork(self) -> "BubblewrapMachine":
        upper = self.sandbox.copy(self.upper)
        with _failing():
            for index in filter(None, self.keyed.indexes):
                index.follow_copy(upper)
        return BubblewrapMachine(self.sandbox, upper, self.keyed.clocked)

    def close(self) -> None:
        scratch.remove(self.upper.parent)


class BubblewrapMachine:
    """bubblewrap starts with the first command, so a fork that is only judged starts it once."""

    def __init__(self, sandbox: Bubblewrap, upper: Path, clocked: frozenset[int]) -> None:
        self._sandbox = sandbox
        self._clocked = clocked
        self._upper = upper
        self._running: tuple[BubblewrapLink, Session] | None = None
        self._boots = 0
        self._mark = 0.0
        self._read: Contents = {}
        self._keyed: Fingerprint | None = None

    def run(
        self, command: str, shell: Shell, *, stdin: Input = None, keep: int = KEPT_BYTES
    ) -> Observation:
        with _failing():
            try:
                seen = self._started()[1].run(command, shell, stdin, keep)
            except EnvironmentFailure:
                self._stop()  # at once, since it may be over a cap
                raise
            scratch.require_room(self._upper)
            return seen

    def interact(self, shell: Shell) -> None:
        with self._started()[0].terminal() as terminal:
            self.run(f"setsid --wait --ctty bash -i <>{quote(terminal)} >&0 2>&0", shell)

    def reboot(self) -> None:
        was_running, on_host = self._running is not None, self._sandbox.image is None
        self._stop()
        launch.reset_loader(self._upper, self._sandbox.lower, on_host=on_host)
        if was_running:
            follow_remount(self._upper)

    def changed(self, paths: Collection[str]) -> list[str]:
        return sorted(path for path in paths if os.path.lexists(f"{self._upper}{path}"))

    def mark_time(self) -> None:
        self._mark = time.clock_gettime(COARSE_CLOCK)

    def next_second(self) -> float:
        newest = newest_change(self._upper)
        return math.floor(newest) + 1 if newest >= self._mark else 0

    def state_key(self) -> str | None:
        busy = self._running and not self._running[0].holds_only_files()
        keyless = busy or self._sandbox.options.allow_network
        self._keyed = None
        if not keyless:
            born = self._sandbox.born
            self._keyed, self._read = fingerprint(self._upper, born, self._read, self._clocked)
        if not self._keyed:
            return None
        self._clocked = self._keyed.clocked
        return self._keyed.digest

    def snapshot(self) -> Layer | None:
        if not self._keyed or None in self._keyed.indexes:
            return None
        return Layer(self._sandbox, self._sandbox.copy(self._upper), self._keyed)

    def close(self) -> None:
        self._stop()
        scratch.remove(self._upper.parent)

    def _stop(self) -> None:
        if self._running:
            self._running[0].close()
            self._running = None

    def _started(self) -> tuple[BubblewrapLink, Session]:
        if self._running is None:
            self._boots += 1
            work = self._upper.with_name(f"work-{self._boots}")
            control = self._upper.with_name(f"control-{self._boots}")
            work.mkdir()
            control.mkdir()
            argv = launch.machine_argv(
                lower=self._sandbox.lower,
                upper=self._upper,
                work=work,
                control=control,
                options=self._sandbox.options,
                on_host=self._sandbox.image is None,
            )
            link = BubblewrapLink(argv, control)
            self._running = (
                link,
                Session(link, WatchedCaps(self._sandbox.options, link.root, self._upper)),
            )
        return self._running
