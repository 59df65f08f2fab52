"""Machines on bubblewrap, each an overlay whose upper layer holds all that it has changed.

A snapshot is a copy of that upper layer, and a fork is a copy of the snapshot. Stacking snapshots
as lower layers would be cheaper, but renaming a folder of a lower layer fails and its hard links
split, so a fork would not behave like a replay.
"""

from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from spanmend.cases.actions import Observation
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes import scratch
from spanmend.sandboxes.bubblewrap import launch
from spanmend.sandboxes.bubblewrap.layers import Fingerprint, fingerprint
from spanmend.sandboxes.bubblewrap.session import Session
from spanmend.sandboxes.bubblewrap.terminal import joined_terminal
from spanmend.sandboxes.output import KEPT_BYTES
from spanmend.sandboxes.protocol import Shell


class Bubblewrap:
    def __init__(self, *, network: bool = False, mounts: tuple[Path, ...] = ()) -> None:
        launch.find_bubblewrap()
        self.network = network
        self.mounts = mounts
        self.scratch = scratch.Scratch()
        self.lower = self.scratch.new_folder()
        launch.make_skeleton(self.lower)

    def boot(self) -> "BubblewrapMachine":
        upper = self.scratch.new_folder() / "upper"
        upper.mkdir()
        upper.chmod(0o755)
        return BubblewrapMachine(self, upper)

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
    size: int

    def fork(self) -> "BubblewrapMachine":
        return BubblewrapMachine(self.sandbox, self.sandbox.copy(self.upper))

    def close(self) -> None:
        scratch.remove(self.upper.parent)


class BubblewrapMachine:
    """bubblewrap starts with the first command, so a fork that is only judged starts it once."""

    def __init__(self, sandbox: Bubblewrap, upper: Path) -> None:
        self._sandbox = sandbox
        self._upper = upper
        self._running: Session | None = None
        self._boots = 0
        self._keyed: Fingerprint | None = None

    def run(
        self, command: str, shell: Shell, *, stdin: Path | None = None, keep: int = KEPT_BYTES
    ) -> Observation:
        try:
            return self._session().run(command, shell, stdin, keep)
        except OSError as error:
            raise EnvironmentFailure(f"the sandbox failed: {error}") from error

    def interact(self, shell: Shell) -> None:
        with joined_terminal(self._session().dev) as terminal:
            self.run(f"setsid --wait --ctty bash -i <>{quote(terminal)} >&0 2>&0", shell)

    def reboot(self) -> None:
        self._stop()
        launch.reset_loader(self._upper)

    def state_key(self) -> str | None:
        busy = self._running and not self._running.holds_only_files()
        self._keyed = None if busy or self._sandbox.network else fingerprint(self._upper)
        return self._keyed.digest if self._keyed else None

    def snapshot(self) -> Layer | None:
        if not (self._keyed and self._keyed.survives_copying):
            return None
        return Layer(self._sandbox, self._sandbox.copy(self._upper), self._keyed.size)

    def close(self) -> None:
        self._stop()
        scratch.remove(self._upper.parent)

    def _stop(self) -> None:
        if self._running:
            self._running.close()
            self._running = None

    def _session(self) -> Session:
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
                network=self._sandbox.network,
                mounts=self._sandbox.mounts,
            )
            self._running = Session(argv, control)
        return self._running
