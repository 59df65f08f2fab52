"""One bubblewrap process, from its start to its end."""

import fcntl
import json
import os
import select
import shutil
import signal
import struct
import subprocess
import sys
import termios
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.bubblewrap.pipes import Pipes
from spanmend.sandboxes.bubblewrap.renames import RenameWatch
from spanmend.sandboxes.processes import Processes
from spanmend.sandboxes.scripts import CONTROL, DRIVER_START, report
from spanmend.sandboxes.session import Sink, expect
from spanmend.sandboxes.terminal import joined_terminal

_TIOCGPTN, _TIOCSPTLCK = 0x80045430, 0x40045431
# --die-with-parent misses a host that dies as bubblewrap starts, so the first report must not wait
# for a reader. Job 0 says that there is one, or the report would be lost.
_DRIVER = f"""{DRIVER_START}
[[ $__env && $__setsid ]] || exit
__own_group=$__setsid; exec >/dev/null 2>&1
read -r job && {report("0 exit 0", f"1<>{CONTROL}/reports")}
while read -r job; do
    ( . {CONTROL}/$job.job ) </dev/null
    {report("$job exit $?")}
done
"""


class BubblewrapLink:
    """Make, use and close it in one thread: bubblewrap dies with the thread that started it."""

    def __init__(self, argv: Sequence[str], control: Path, watch: RenameWatch | None) -> None:
        self._control, self._watch = control, watch
        self._cleanup = ExitStack()
        try:
            self._start(argv)
        except BaseException:
            self.close()
            raise

    def _start(self, argv: Sequence[str]) -> None:
        os.mkfifo(self._control / "reports")
        os.mkfifo(self._control / "steps")
        info, info_end = os.pipe()
        with os.fdopen(info, "rb") as info_file:
            with os.fdopen(info_end, "wb"):
                spawn: Callable[[], Any] = partial(
                    subprocess.Popen,
                    [*argv, "--info-fd", str(info_end), "bash", "-c", _DRIVER],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    pass_fds=[info_end],
                    bufsize=0,
                    env={},
                    start_new_session=True,
                )
                self._bwrap = self._watch.start(spawn) if self._watch else spawn()
            self._cleanup.enter_context(self._bwrap)
            self._cleanup.callback(self._bwrap.kill)
            described = info_file.read()
        try:
            pid = json.loads(described)["child-pid"]
            pidfd = os.pidfd_open(pid)
            self._cleanup.callback(_kill_and_wait, pidfd)
            self._pipes = Pipes(self._control, pidfd)
            self._cleanup.callback(self._pipes.close)
            self.start_job(0)
            expect(self, "0 exit")
        except (ValueError, ProcessLookupError, EnvironmentFailure):
            self._bwrap.kill()
            said = self._bwrap.communicate()[1].decode(errors="replace").strip()
            raise EnvironmentFailure(f"bubblewrap could not start bash: {said}") from None
        # /dev and /proc are mount points, which a command cannot swap for links to the host.
        self.root = Path(f"/proc/{pid}/root")
        self._dev = self.root / "dev"
        self._dev_at_start = self._dev_state()
        self.processes = _SeenFromTheHost(self.root / "proc")
        self._cleanup.callback(self.processes.close)

    def put(self, name: str, content: bytes | Path) -> None:
        if isinstance(content, Path):
            shutil.copyfile(content, self._control / name)
        else:
            (self._control / name).write_bytes(content)

    @contextmanager
    def capturing(self, job: int, out: Sink, err: Sink | None) -> Iterator[None]:
        with ExitStack() as capture:
            capture.enter_context(self._pipes.capturing(f"{job}.out", out))
            if err:
                capture.enter_context(self._pipes.capturing(f"{job}.err", err))
            else:
                (self._control / f"{job}.err").symlink_to(f"{job}.out")
            yield

    def start_job(self, job: int) -> None:
        assert self._bwrap.stdin
        with suppress(BrokenPipeError):  # the wait that follows reports a dead sandbox
            self._bwrap.stdin.write(f"{job}\n".encode())

    def send_step(self, job: int) -> None:
        self._pipes.send_step(job)

    def forget_steps(self) -> None:
        self._pipes.forget_steps()

    def wait(self, *reports: str, timeout: float) -> int | None:
        return self._pipes.wait(*reports, timeout=timeout)

    def clear(self, job: int) -> None:
        for suffix in ("command", "job", "in", "out", "err"):
            (self._control / f"{job}.{suffix}").unlink(missing_ok=True)

    def holds_only_files(self) -> bool:
        """Whether a copy of the files would lose nothing: no process, and nothing new in /dev."""
        return not self.processes.parents() and self._dev_state() == self._dev_at_start

    @contextmanager
    def terminal(self) -> Iterator[str]:
        """The path, inside, of a terminal that is joined to the user's."""
        with (self._dev / "pts/ptmx").open("r+b", buffering=0) as file:
            inner = file.fileno()
            fcntl.ioctl(inner, _TIOCSPTLCK, struct.pack("i", 0))
            (number,) = struct.unpack("i", fcntl.ioctl(inner, _TIOCGPTN, struct.pack("i", 0)))
            termios.tcsetwinsize(inner, termios.tcgetwinsize(sys.stdin))
            with joined_terminal(inner, partial(os.read, inner), file.write):
                yield f"/dev/pts/{number}"

    def close(self) -> None:
        self._cleanup.close()

    def _dev_state(self) -> tuple[int, list[Path]]:
        entries = [*self._dev.glob("*"), *self._dev.glob("shm/*")]
        return self._dev.stat().st_mtime_ns, sorted(entries)


class _SeenFromTheHost(Processes):
    def __init__(self, proc: Path) -> None:
        # Held open, it stays this machine's /proc even if the host reuses the pid in its path.
        self._proc = os.open(proc, os.O_RDONLY | os.O_DIRECTORY)

    def send(self, pids: Collection[int], number: signal.Signals) -> None:
        for pid in pids:
            with suppress(FileNotFoundError, ProcessLookupError):
                handle = os.open(str(pid), os.O_RDONLY | os.O_DIRECTORY, dir_fd=self._proc)
                try:
                    signal.pidfd_send_signal(handle, number)
                finally:
                    os.close(handle)

    def _stats(self) -> Iterator[bytes]:
        for name in filter(str.isdigit, os.listdir(self._proc)):  # noqa: PTH208 - a descriptor
            with suppress(FileNotFoundError, ProcessLookupError):
                stat = os.open(f"{name}/stat", os.O_RDONLY, dir_fd=self._proc)
                with os.fdopen(stat, "rb") as file:
                    yield file.read()

    def close(self) -> None:
        os.close(self._proc)


def _kill_and_wait(pidfd: int) -> None:
    """Pid 1 ends last, whereas bubblewrap itself may end before the processes inside do."""
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(pidfd, signal.SIGKILL)
    ended = select.poll()
    ended.register(pidfd, select.POLLIN)
    ended.poll()
    os.close(pidfd)
