"""Machines on bubblewrap, each an overlay whose upper layer holds all that it has changed.

A snapshot is a copy of that upper layer, and a fork is a copy of the snapshot. Stacking snapshots
as lower layers would be cheaper, but renaming a folder of a lower layer fails and its hard links
split, so a fork would not behave like a replay. Only the start state, which may be large, is shared
as a layer: if it has no hard links, and for as long as no program renames one of its folders.
"""

import math
import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Self

from spanmend.base import digest_of
from spanmend.cases.actions import Observation
from spanmend.cases.files import Files
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes import scratch
from spanmend.sandboxes.bubblewrap import launch, roots
from spanmend.sandboxes.bubblewrap.caps import WatchedCaps
from spanmend.sandboxes.bubblewrap.git_index import Index
from spanmend.sandboxes.bubblewrap.layers import (
    Contents,
    Fingerprint,
    fingerprint,
    follow_remount,
    newest_change,
    survey,
)
from spanmend.sandboxes.bubblewrap.link import BubblewrapLink
from spanmend.sandboxes.bubblewrap.renames import RenameWatch
from spanmend.sandboxes.bubblewrap.writes import MachineWrites
from spanmend.sandboxes.file_store import FileStore
from spanmend.sandboxes.output import KEPT_BYTES
from spanmend.sandboxes.protocol import (
    COARSE_CLOCK,
    OWN_SHELL,
    Input,
    SandboxOptions,
    SharingShowed,
    Shell,
)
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
        self.overlays = launch.overlays_of(self.lower, options)

    def boot(self) -> "BubblewrapMachine":
        return BubblewrapMachine(self, self.empty_layer())

    def new_store(self) -> FileStore:
        return FileStore(self.scratch.new_folder())

    def empty_layer(self) -> Path:
        upper = self.scratch.new_folder() / "upper"
        for folder in (upper, *(upper / each.name for each in self.overlays)):
            folder.mkdir()
            folder.chmod(0o755)
        return upper

    def copy(self, upper: Path, indexes: Iterable[Index | None] = ()) -> Path:
        target = self.scratch.new_folder() / "upper"
        launch.copy_layer(upper, target)
        with _failing():
            for index in filter(None, indexes):
                index.follow_copy(target)
        return target

    def close(self) -> None:
        self.scratch.close()


@dataclass(frozen=True)
class Layer:
    sandbox: Bubblewrap
    upper: Path
    keyed: Fingerprint
    start: "StartLayer | None"

    @property
    def size(self) -> int:
        return self.keyed.size

    def fork(self) -> "BubblewrapMachine":
        upper = self.sandbox.copy(self.upper, self.keyed.indexes)
        return BubblewrapMachine(self.sandbox, upper, self.keyed.clocked, self.start)

    def close(self) -> None:
        self.sandbox.scratch.discard(self.upper.parent)


@dataclass
class StartLayer:
    """A copy of the start state. Its forks have it as a lower layer while it `is_shared`."""

    sandbox: Bubblewrap
    path: Path
    size: int
    is_shared: bool

    def tried_out(self) -> Self:
        """Stop sharing where renames cannot be watched, or a watched machine cannot start."""
        if self.is_shared:
            try:
                with closing(self.fork()) as machine:
                    machine.run(":", OWN_SHELL)
            except EnvironmentFailure:
                self.is_shared = False
        return self

    def fork(self) -> "BubblewrapMachine":
        if self.is_shared:
            return BubblewrapMachine(self.sandbox, self.sandbox.empty_layer(), start=self)
        with _failing():
            indexes = survey(self.path).indexes
        return BubblewrapMachine(self.sandbox, self.sandbox.copy(self.path, indexes))

    def close(self) -> None:
        scratch.remove(self.path.parent)


class BubblewrapMachine:
    """bubblewrap starts with the first command, so a fork that is only judged starts it once."""

    def __init__(
        self,
        sandbox: Bubblewrap,
        upper: Path,
        clocked: frozenset[int] = frozenset(),
        start: StartLayer | None = None,
    ) -> None:
        self._sandbox, self._start = sandbox, start
        self._shared = [start.path] if start else []
        self._watch = RenameWatch(start.path / launch.ROOT) if start else None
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
        if self._start and self._watch and self._watch.saw_one:
            self._start.is_shared = False
            raise SharingShowed("a program renamed a folder of the shared start state")
        return seen

    def interact(self, shell: Shell) -> None:
        with self._started()[0].terminal() as terminal:
            self.run(f"setsid --wait --ctty bash -i <>{quote(terminal)} >&0 2>&0", shell)

    def seen_from_the_host(self, path: str) -> Path:
        return self._started()[0].root / path.lstrip("/")

    def reboot(self) -> None:
        was_running = self._running is not None
        self._stop()
        for path in self._loader_changes():
            scratch.remove(path)
        if was_running:
            follow_remount(self._upper)

    def changed(self, paths: Collection[str]) -> list[str]:
        layers = [layer / launch.ROOT for layer in (self._upper, *self._shared)]
        return sorted({p for p in paths for layer in layers if os.path.lexists(f"{layer}{p}")})

    def mark_time(self) -> None:
        self._mark = time.clock_gettime(COARSE_CLOCK)

    def next_second(self) -> float:
        newest = newest_change(self._upper)
        return math.floor(newest) + 1 if newest >= self._mark else 0

    def is_at_rest(self) -> bool:
        return not self._running or self._running[0].holds_only_files()

    def state_key(self) -> str | None:
        keyless = not self.is_at_rest() or self._sandbox.options.allow_network
        self._keyed = None
        if not keyless:
            born = self._sandbox.born
            self._keyed, self._read = fingerprint(self._upper, born, self._read, self._clocked)
        if not self._keyed:
            return None
        self._clocked = self._keyed.clocked
        return digest_of(["shared", self._keyed.digest]) if self._start else self._keyed.digest

    def snapshot(self) -> Layer | None:
        if not self._keyed or None in self._keyed.indexes:
            return None
        return Layer(self._sandbox, self._sandbox.copy(self._upper), self._keyed, self._start)

    def keep_as_start(self) -> StartLayer | None:
        if self._start or not self.is_at_rest():
            return None
        with suppress(OSError, EnvironmentFailure):  # the host may not be able to read it all
            if None not in (found := survey(self._upper)).indexes:
                copy = self._sandbox.copy(self._upper, found.indexes)
                is_shared = not (found.has_hard_links or self._loader_changes())
                return StartLayer(self._sandbox, copy, found.size, is_shared).tried_out()
        return None

    def watch_writes(self) -> MachineWrites:
        assert not self._start, "only the lowest layer is looked at for what was removed"
        return MachineWrites(self._upper, self._sandbox.overlays)

    def read(self, paths: Collection[str], store: FileStore) -> Files:
        with _failing():
            return store.fetch(self._started()[1], paths)

    def close(self) -> None:
        self._stop()
        self._sandbox.scratch.discard(self._upper.parent)

    def _loader_changes(self) -> list[Path]:
        on_host = self._sandbox.image is None
        return launch.loader_changes(
            self._upper / launch.ROOT, self._sandbox.lower, on_host=on_host
        )

    def _stop(self) -> None:
        if self._running:
            self._running[0].close()
            self._running = None

    def _started(self) -> tuple[BubblewrapLink, Session]:
        if self._running is None:
            self._boots += 1
            work = self._upper.with_name(f"work-{self._boots}")
            control = self._upper.with_name(f"control-{self._boots}")
            for overlay in self._sandbox.overlays:
                (work / overlay.name).mkdir(parents=True)
            control.mkdir()
            argv = launch.machine_argv(
                overlays=self._sandbox.overlays,
                shared=self._shared,
                upper=self._upper,
                work=work,
                control=control,
                options=self._sandbox.options,
                on_host=self._sandbox.image is None,
            )
            link = BubblewrapLink(argv, control, self._watch)
            self._running = (
                link,
                Session(link, WatchedCaps(self._sandbox.options, link.root, self._upper)),
            )
        return self._running
