"""Commands in one running machine, whatever runs it."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from signal import SIGKILL, SIGUSR1
from typing import Protocol

from spanmend.cases.actions import Observation
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes import scripts
from spanmend.sandboxes.abandoning import pause
from spanmend.sandboxes.output import OutputBuffer
from spanmend.sandboxes.processes import Process, Processes
from spanmend.sandboxes.protocol import Input, Shell

SECONDS_TO_ANSWER = 60
_SECONDS_TO_DROP_A_STEP = 2
_CANNOT_RUN = 126

Sink = Callable[[bytes], object]


class Link(Protocol):
    """The way to a machine's driver and its control folder."""

    @property
    def processes(self) -> Processes: ...

    def put(self, name: str, content: bytes | Path) -> None: ...

    def capturing(self, job: int, out: Sink, err: Sink | None) -> AbstractContextManager[None]:
        """Makes the job's pipes. What a background job writes to them later is thrown away."""

    def start_job(self, job: int) -> None: ...

    def send_step(self, job: int) -> None:
        """To the lasting shell."""

    def forget_steps(self) -> None:
        """Take back a step that a shell died without reading."""

    def wait(self, *reports: str, timeout: float) -> int | None:
        """The number in the next of these reports, or None once the time is up."""

    def clear(self, job: int) -> None:
        """Remove the job's files."""


class Caps(Protocol):
    """Holds a machine to its caps. `look` raises EnvironmentFailure once one is hit."""

    @property
    def seconds_between_looks(self) -> float: ...

    def begin(self) -> None:
        """A command is about to start."""

    def look(self, *, ended: bool) -> None: ...


class Session:
    def __init__(self, link: Link, caps: Caps) -> None:
        self._link, self._caps = link, caps
        self._processes = link.processes
        self._jobs = 0
        self._lasting_job = 0
        self._lasting_shell = 0

    def run(self, command: str, shell: Shell, stdin: Input, keep: int) -> Observation:
        output, errors = OutputBuffer(keep), OutputBuffer(keep)
        err = errors.write if shell.apart else None
        seen = output.observation(self.stream(command, shell, stdin, output.write, err))
        return seen.model_copy(update={"stderr": errors.text()}) if shell.apart else seen

    def stream(
        self, command: str, shell: Shell, stdin: Input, out: Sink, err: Sink | None
    ) -> int | None:
        """The exit code, or None after a timeout. With no `err`, `out` gets both streams."""
        if shell.persistent and not shell.restarts and self._lasting_job and not self._is_lasting():
            out(b"not run: the script has exited\n")
            return _CANNOT_RUN
        lasting = self._ensure_lasting_shell(shell) if shell.persistent else 0
        number = self._jobs = self._jobs + 1
        self._link.put(f"{number}.command", command.encode())
        if stdin is not None:
            self._link.put(f"{number}.in", stdin)
        if not lasting:
            job = scripts.fresh_job(number, command, shell, has_stdin=stdin is not None)
            self._link.put(f"{number}.job", job.encode())
        earlier = set(self._processes.parents())
        self._caps.begin()
        with self._link.capturing(number, out, err):
            (self._link.send_step if lasting else self._link.start_job)(number)
            shell_ended = [f"{self._lasting_job} ended"] if lasting else []
            exit_code = self._watch(f"{number} exit", *shell_ended, timeout=shell.timeout)
        # After the capture, so that bash's remarks on the killing are no part of the output.
        if exit_code is None and lasting:
            self._drop_lasting_step(lasting, earlier)
        elif exit_code is None:
            self._processes.kill_newcomers(earlier)
            expect(self._link, f"{number} exit")
        self._link.clear(number)
        self._caps.look(ended=True)
        return exit_code

    def _watch(self, *reports: str, timeout: float) -> int | None:
        deadline = time.monotonic() + timeout
        while (left := deadline - time.monotonic()) > 0:
            pause()
            a_while = min(left, self._caps.seconds_between_looks)
            if (number := self._link.wait(*reports, timeout=a_while)) is not None:
                return number
            self._caps.look(ended=False)
        return None

    def _ensure_lasting_shell(self, shell: Shell) -> int:
        """Its pid, or 0 if it cannot start. After a step's `exit`, a new one starts."""
        if not self._is_lasting():
            self._link.forget_steps()
            number = self._lasting_job = self._jobs = self._jobs + 1
            self._link.put(f"{number}.job", scripts.lasting_shell_job(number, shell).encode())
            self._link.start_job(number)
            self._lasting_shell = expect(self._link, f"{number} shell")
        return self._lasting_shell

    def _is_lasting(self) -> bool:
        return self._lasting_shell in {process.pid for process in self._processes.parents()}

    def _drop_lasting_step(self, shell: int, earlier: set[Process]) -> None:
        self._processes.send([shell], SIGUSR1)
        self._processes.kill_newcomers(earlier, [shell])
        if not self._link.wait(f"{self._lasting_job} shell", timeout=_SECONDS_TO_DROP_A_STEP):
            self._processes.send([shell], SIGKILL)  # the step took over the signal
            self._lasting_shell = 0
        self._processes.kill_newcomers(earlier, [shell])


def expect(link: Link, report: str) -> int:
    if (number := link.wait(report, timeout=SECONDS_TO_ANSWER)) is None:
        raise EnvironmentFailure("the sandbox stopped answering")
    return number
