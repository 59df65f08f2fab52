"""One bubblewrap process, from its start to its end."""

import json
import os
import select
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from spanmend.cases.actions import Observation
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.bubblewrap import scripts
from spanmend.sandboxes.bubblewrap.pipes import Pipes
from spanmend.sandboxes.bubblewrap.processes import Process, Processes
from spanmend.sandboxes.output import OutputBuffer
from spanmend.sandboxes.protocol import Shell

_SECONDS_TO_ANSWER = 60
_SECONDS_TO_DROP_A_STEP = 2


class Session:
    """Make, use and close it in one thread: bubblewrap dies with the thread that started it."""

    def __init__(self, argv: Sequence[str], control: Path) -> None:
        self._control = control
        self._jobs = 0
        self._lasting_job = 0
        self._lasting_shell = 0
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
                self._bwrap = subprocess.Popen(
                    [*argv, "--info-fd", str(info_end), "/usr/bin/bash", "-c", scripts.DRIVER],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    pass_fds=[info_end],
                    bufsize=0,
                    env={},
                    start_new_session=True,
                )
            self._cleanup.enter_context(self._bwrap)
            self._cleanup.callback(self._bwrap.kill)
            described = info_file.read()
        try:
            pid = json.loads(described)["child-pid"]
            pidfd = os.pidfd_open(pid)
            self._cleanup.callback(_kill_and_wait, pidfd)
            self._pipes = Pipes(self._control, pidfd)
            self._cleanup.callback(self._pipes.close)
            self._expect("0 exit")
        except (ValueError, ProcessLookupError, EnvironmentFailure):
            self._bwrap.kill()
            said = self._bwrap.communicate()[1].decode(errors="replace").strip()
            raise EnvironmentFailure(f"bubblewrap could not start a sandbox: {said}") from None
        # /dev and /proc are mount points, which a command cannot swap for links to the host.
        self.dev = Path(f"/proc/{pid}/root/dev")
        self._dev_at_start = self._dev_state()
        self._processes = Processes(Path(f"/proc/{pid}/root/proc"))
        self._cleanup.callback(self._processes.close)

    def run(self, command: str, shell: Shell, stdin: Path | None, keep: int) -> Observation:
        lasting = self._ensure_lasting_shell(shell) if shell.persistent else 0
        self._jobs += 1
        number = self._jobs
        (self._control / f"{number}.command").write_bytes(command.encode())
        if stdin:
            shutil.copyfile(stdin, self._control / f"{number}.in")
        earlier = set(self._processes.parents())
        output, errors = OutputBuffer(keep), OutputBuffer(keep)
        with ExitStack() as capture:
            capture.enter_context(self._pipes.capturing(f"{number}.out", output))
            if shell.apart:
                capture.enter_context(self._pipes.capturing(f"{number}.err", errors))
            else:
                (self._control / f"{number}.err").symlink_to(f"{number}.out")
            if lasting:
                self._pipes.send_step(number)
            else:
                self._submit(scripts.fresh_job(number, command, shell, has_stdin=bool(stdin)))
            shell_ended = [f"{self._lasting_job} ended"] if lasting else []
            exit_code = self._pipes.wait(f"{number} exit", *shell_ended, timeout=shell.timeout)
        # After the capture, so that bash's remarks on the killing are no part of the output.
        if exit_code is None and lasting:
            self._drop_lasting_step(lasting, earlier)
        elif exit_code is None:
            self._processes.kill_newcomers(earlier)
            self._expect(f"{number} exit")
        for suffix in ("command", "job", "in", "out", "err"):
            (self._control / f"{number}.{suffix}").unlink(missing_ok=True)
        seen = output.observation(exit_code)
        return seen.model_copy(update={"stderr": errors.text()}) if shell.apart else seen

    def holds_only_files(self) -> bool:
        """Whether a copy of the files would lose nothing: no process, and nothing new in /dev."""
        return not self._processes.parents() and self._dev_state() == self._dev_at_start

    def close(self) -> None:
        self._cleanup.close()

    def _dev_state(self) -> tuple[int, list[Path]]:
        return self.dev.stat().st_mtime_ns, sorted([*self.dev.glob("*"), *self.dev.glob("shm/*")])

    def _submit(self, job: str) -> None:
        (self._control / f"{self._jobs}.job").write_bytes(job.encode())
        assert self._bwrap.stdin
        with suppress(BrokenPipeError):  # the wait that follows reports a dead sandbox
            self._bwrap.stdin.write(f"{self._jobs}\n".encode())

    def _expect(self, *reports: str) -> int:
        number = self._pipes.wait(*reports, timeout=_SECONDS_TO_ANSWER)
        if number is None:
            raise EnvironmentFailure("the sandbox stopped answering")
        return number

    def _ensure_lasting_shell(self, shell: Shell) -> int:
        """Its pid, or 0 if it cannot start. After a step's `exit`, a new one starts."""
        if self._lasting_shell not in {process.pid for process in self._processes.parents()}:
            self._pipes.forget_steps()
            self._lasting_job = self._jobs = self._jobs + 1
            self._submit(scripts.lasting_shell_job(self._jobs, shell))
            self._lasting_shell = self._expect(f"{self._jobs} shell")
        return self._lasting_shell

    def _drop_lasting_step(self, shell: int, earlier: set[Process]) -> None:
        self._processes.send(shell, signal.SIGUSR1)
        self._processes.kill_newcomers(earlier, [shell])
        if not self._pipes.wait(f"{self._lasting_job} shell", timeout=_SECONDS_TO_DROP_A_STEP):
            self._processes.send(shell, signal.SIGKILL)  # the step took over the signal
            self._lasting_shell = 0
        self._processes.kill_newcomers(earlier, [shell])


def _kill_and_wait(pidfd: int) -> None:
    """Pid 1 ends last, whereas bubblewrap itself may end before the processes inside do."""
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(pidfd, signal.SIGKILL)
    ended = select.poll()
    ended.register(pidfd, select.POLLIN)
    ended.poll()
    os.close(pidfd)
