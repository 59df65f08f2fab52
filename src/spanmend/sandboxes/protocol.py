"""What the shell environment needs from a sandbox. Every method may raise EnvironmentFailure."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

from spanmend.base import Model
from spanmend.cases.actions import Observation
from spanmend.cases.files import Files
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.output import KEPT_BYTES

if TYPE_CHECKING:
    from spanmend.sandboxes.file_store import FileStore

# Past this, hashing and copying a state costs more than replaying it usually does.
MAX_STATE_BYTES = 512 * 1024**2
BYTES_AN_ENTRY = 4096

COARSE_CLOCK = 5
"""Linux's CLOCK_REALTIME_COARSE, from which files get their times."""

DRIVER_PATH = "/usr/bin:/bin:/usr/local/bin"

HOST_IMAGE = "host"
"""In place of an image's name, this asks for the host's /usr."""

HISTORY = Path("/run/git-objects")
"""Where a machine sees the git history of the user's project."""

Input = Path | bytes | None
Backend = Literal["auto", "bubblewrap", "docker"]


class SandboxOptions(Model):
    """What the operator grants. Nothing in a case file can widen it."""

    backend: Backend = "auto"
    allow_network: bool = False
    mounts: tuple[Path, ...] = ()
    """Host folders and files shown read-only, at their own paths."""
    project: Path | None = None
    """A folder of the user's project. A case of that project may ask for the next two."""
    tools: tuple[Path, ...] = ()
    """These are shown at their own paths too, but what is written there stays in the machine."""
    history: Path | None = None
    python: Path | None = None
    """The interpreter of environments that run behind the bridge."""
    max_memory: float = 4
    max_disk: float = 8
    """Both are in GiB. The second is what one command may fill."""
    max_processes: int = 2048

    @property
    def read_only(self) -> dict[Path, Path]:
        """Give the host's paths that are shown read-only, by their places in a machine."""
        history = {HISTORY: self.history} if self.history else {}
        return {mount: mount for mount in self.mounts} | history

    def cap_hit(self, cap: Literal["memory", "processes", "disk"]) -> EnvironmentFailure:
        """A command that hits a cap has shown nothing, so that is a failure of the sandbox."""
        size = {
            "memory": f"{self.max_memory:g} GiB of memory",
            "processes": f"{self.max_processes} processes",
            "disk": f"{self.max_disk:g} GiB of disk",
        }
        return EnvironmentFailure(f"a command hit the cap of {size[cap]}; see --max-{cap}")


class Image(Model):
    digest: str
    env: dict[str, str]
    workdir: str | None


@dataclass(frozen=True)
class Shell:
    """How a command is started."""

    workdir: str
    env: Mapping[str, str]
    timeout: float
    persistent: bool = False
    """Use the machine's one lasting bash, whose folder and variables are set on first use."""
    restarts: bool = True
    """If not, commands fail without running once the lasting bash has ended."""
    login: bool = False
    apart: bool = False
    """Keep stderr apart from stdout."""


OWN_SHELL = Shell(workdir="/", env={"PATH": DRIVER_PATH}, timeout=600)
"""For spanmend's own commands. No PATH of the case leads them to a program that a step wrote."""


class SharingShowed(EnvironmentFailure):
    """A command did what a shared start state does not allow. The machine is of no more use, and
    later forks of that start state are plain copies."""


class Writes(Protocol):
    def since_last_time(self, store: "FileStore") -> Files:
        """Read what has been written or removed since the last call, or since the watch began."""


class MachineSnapshot(Protocol):
    @property
    def size(self) -> int:
        """Roughly the bytes of disk that it holds."""

    def fork(self) -> "Machine": ...

    def close(self) -> None: ...


class Machine(Protocol):
    """A running sandbox. Processes that a command leaves behind live until it is closed."""

    def run(
        self, command: str, shell: Shell, *, stdin: Input = None, keep: int = KEPT_BYTES
    ) -> Observation:
        """Run a bash command, keeping at most `keep` bytes of its output.

        A timeout ends every process that this command started, and no other.
        """

    def interact(self, shell: Shell) -> None:
        """Hand the user's terminal to a bash inside, until they leave it."""

    def reboot(self) -> None:
        """End every process, and keep only the files, less any that change how programs start."""

    def changed(self, paths: Collection[str]) -> list[str]:
        """Those that were written or made since boot, told without starting a shell."""

    def mark_time(self) -> None:
        """Begin to watch for writes."""

    def next_second(self) -> float:
        """The time from which a write falls in a later second than all since the mark; else 0."""

    def is_at_rest(self) -> bool:
        """Whether no process of a command lives."""

    def state_key(self) -> str | None:
        """A digest of all that a later command can read, or None if files alone do not hold it."""

    def snapshot(self) -> MachineSnapshot | None:
        """Asked only of a state that has just given a key. None: a fork would not behave alike."""

    def keep_as_start(self) -> MachineSnapshot | None:
        """Keep the present files for many forks, if no process lives. Unlike a snapshot it needs
        no key. On bubblewrap the forks share the files, and may raise SharingShowed."""

    def watch_writes(self) -> Writes: ...

    def read(self, paths: Collection[str], store: "FileStore") -> Files: ...

    def close(self) -> None:
        """Returns once every process inside has ended."""


@runtime_checkable
class Reachable(Protocol):
    """A Machine may be this too."""

    def seen_from_the_host(self, path: str) -> Path:
        """Use it only before a case's code has run, since a link there would lead to the host."""


class SandboxBackend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def image(self) -> Image | None:
        """None on the host's /usr."""

    def boot(self) -> Machine: ...

    def new_store(self) -> "FileStore": ...

    def close(self) -> None:
        """Remove all that its machines and snapshots left on the host."""
