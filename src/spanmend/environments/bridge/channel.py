"""JSON lines to and from one guest process, in a machine of its own.

A machine has no lasting input, so the guest runs in the background on two named pipes, and each
request is one command that writes a line and reads a line.
"""

import json
import secrets
import weakref
from collections.abc import Sequence
from dataclasses import replace
from shlex import join
from typing import Any, TypeVar

from pydantic import JsonValue, TypeAdapter, ValidationError

from spanmend.base import Model
from spanmend.cases.actions import Observation
from spanmend.environments.bridge.pipes import Pipes
from spanmend.environments.shell.internal_commands import LARGEST_ANSWER, run_internal
from spanmend.errors import EnvironmentFailure, describe_invalid
from spanmend.sandboxes.protocol import DRIVER_PATH, Machine, Reachable, Shell

T = TypeVar("T")

HOME = "/spanmend"
WORLD = f"{HOME}/world"
_TAIL = 2000
_SHELL = Shell(workdir=HOME, env={"PATH": DRIVER_PATH}, timeout=60)
ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)
# Once the guest has ended, the loop answers in its place, so that no request waits in vain.
_LAUNCH = """[ -p requests ] || mkfifo requests replies || exit
exec 3<>requests 4<>replies || exit
{{
    {{ (cd {world} && exec {guest}); echo $? >status; }} 2>&1 | tail -c {tail} >printed
    while echo >&4 && read -r _ <&3; do :; done
}} </dev/null &>/dev/null &"""
# The replies are opened first: if the step kills every writer, a later open would wait for ever.
_EXCHANGE = "{ cat >requests && head -n 1 <&4; } 4<replies"
_AWAIT = "head -n 1 <replies"


class NoAnswer(EnvironmentFailure):
    """The time ran out. The guest may still be working, so it is of no further use."""


class _Reply(Model):
    id: str
    value: Any = None
    error: str | None = None


class Channel:
    def __init__(
        self,
        machine: Machine,
        guest: Sequence[str],
        name: str,
        patience: float,
        *,
        direct: bool = False,
    ) -> None:
        """`guest` is its command line, and `patience` the timeout of a call that names none. With
        `direct` the host holds the pipes itself, where it can reach them."""
        self._machine = machine
        self._name = name
        self._patience = patience
        self._failure: EnvironmentFailure | None = None
        self._pipes: Pipes | None = None
        if direct and isinstance(machine, Reachable):
            run_internal(machine, "making the pipes", "mkfifo requests replies", shell=_SHELL)
            self._pipes = Pipes(machine.seen_from_the_host(HOME))
            weakref.finalize(self, self._pipes.close)
        launch = _LAUNCH.format(guest=join(guest), world=WORLD, tail=_TAIL)
        run_internal(machine, f"starting {name}", launch, shell=_SHELL)

    def call(
        self, method: str, *arguments: JsonValue, gives: TypeAdapter[T], timeout: float = 0
    ) -> T:
        """After one failure the guest's state is unknown, so every later call fails alike."""
        if self._failure:
            raise self._failure
        try:
            return self._exchange(method, arguments, gives, timeout or self._patience)
        except EnvironmentFailure as failure:
            self._failure = failure
            raise

    def close(self) -> None:
        self._machine.close()

    def _exchange(
        self, method: str, arguments: Sequence[JsonValue], gives: TypeAdapter[T], timeout: float
    ) -> T:
        # A line that anything else wrote to the pipe must not be taken for this answer.
        id = secrets.token_hex(8)
        request = json.dumps({"id": id, "method": method, "arguments": arguments}) + "\n"
        shell = replace(_SHELL, timeout=timeout)
        seen = self._sent(request.encode(), shell)
        what = f"{self._name}, asked to {method},"
        # A child that holds the output open keeps the loop from answering for a dead guest.
        if seen.timed_out and self._machine.run("test -e status", _SHELL).exit_code != 0:
            raise NoAnswer(f"{what} gave no answer in {timeout:g} s")
        if seen.clipped:
            raise EnvironmentFailure(f"{what} gave more than {LARGEST_ANSWER // 1024**2} MiB")
        if (reply := _reply_in(seen.output)) is None or reply.id != id:
            raise EnvironmentFailure(f"{what} {self._fate()}")
        if reply.error is not None:
            raise EnvironmentFailure(f"{what} raised an error:\n{reply.error[-_TAIL:].strip()}")
        try:
            return gives.validate_python(reply.value)
        except ValidationError as error:
            problem = f"gave {reply.value!r:.200}: {describe_invalid(error)}"
            raise EnvironmentFailure(f"{what} {problem}") from None

    def _sent(self, request: bytes, shell: Shell) -> Observation:
        if not (self._pipes and self._pipes.send(request)):
            return self._machine.run(_EXCHANGE, shell, stdin=request, keep=LARGEST_ANSWER)
        if reply := self._pipes.quick_reply(shell.timeout):
            return Observation(exit_code=0, output=reply.decode(errors="replace"))
        return self._machine.run(_AWAIT, shell, keep=LARGEST_ANSWER)

    def _fate(self) -> str:
        seen = self._machine.run("cat status printed", _SHELL, keep=2 * _TAIL + 100)
        status, _, printed = seen.output.partition("\n")
        if not status.isdecimal():
            return "broke the bridge's pipes, or wrote something else to them"
        last = f"It last printed:\n{printed.strip()}" if printed.strip() else "It printed nothing"
        return f"ended with status {status}. {last}"


def _reply_in(line: str) -> _Reply | None:
    try:
        return _Reply.model_validate(json.loads(line))
    except (ValueError, RecursionError):
        return None
