"""JSON lines to and from one guest process, in a machine of its own.

A machine has no lasting input, so the guest runs in the background on two named pipes, and each
request is one command that writes a line and reads a line.
"""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import join, quote
from typing import Any, TypeVar

from pydantic import JsonValue, TypeAdapter, ValidationError

from spanmend.base import Model
from spanmend.environments.shell.chores import LARGEST_ANSWER, chore, unpack
from spanmend.environments.shell.environment import BASE_VARIABLES
from spanmend.errors import EnvironmentFailure, describe_invalid
from spanmend.sandboxes.protocol import Machine, Shell
from spanmend.sandboxes.scripts import DRIVER_PATH

T = TypeVar("T")

_HOME = "/spanmend"
_WORLD = f"{_HOME}/world"
_TAIL = 2000
_SHELL = Shell(workdir=_HOME, env={"PATH": DRIVER_PATH}, timeout=60)
_VARIABLES = {
    **BASE_VARIABLES,
    "LANG": "C.UTF-8",
    "PYTHONPATH": f"{_HOME}/lib",
    "PYTHONHASHSEED": "0",  # or the order of a set would differ between attempts
    "PYTHONUNBUFFERED": "1",
    "DO_NOT_TRACK": "1",
}
# Once the guest has ended, the loop answers in its place, so that no request waits in vain.
_LAUNCH = """mkfifo requests replies && exec 3<>requests 4<>replies || exit
{{
    {{ (cd world && exec {guest}); echo $? >status; }} 2>&1 | tail -c {tail} >printed
    while echo >&4 && read -r _ <&3; do :; done
}} </dev/null &>/dev/null &"""
_EXCHANGE = "cat >requests && head -n 1 <replies"


class NoAnswer(EnvironmentFailure):
    """The time ran out. The guest may still be working, so it is of no further use."""


class _Reply(Model):
    id: str
    value: Any = None
    error: str | None = None


@dataclass(frozen=True)
class Program:
    python: str
    script: str
    """Its name among the `files`, or else the name to give the `source`."""
    source: Path | None
    files: Path | None
    env: Mapping[str, str]


class Channel:
    def __init__(self, machine: Machine, program: Program, name: str) -> None:
        self._machine = machine
        self._name = name
        _install(machine, program)
        variables = (f"{name}={value}" for name, value in {**_VARIABLES, **program.env}.items())
        guest = join(["env", *variables, program.python, f"./{program.script}"])
        chore(machine, f"starting {name}", _LAUNCH.format(guest=guest, tail=_TAIL), shell=_SHELL)

    def call(self, method: str, *arguments: JsonValue, gives: TypeAdapter[T], timeout: float) -> T:
        # A line that anything else wrote to the pipe must not be taken for this answer.
        id = secrets.token_hex(8)
        request = json.dumps({"id": id, "method": method, "arguments": arguments}) + "\n"
        shell = replace(_SHELL, timeout=timeout)
        seen = self._machine.run(_EXCHANGE, shell, stdin=request.encode(), keep=LARGEST_ANSWER)
        what = f"{self._name}, asked to {method},"
        if seen.timed_out:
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

    def close(self) -> None:
        self._machine.close()

    def _fate(self) -> str:
        seen = self._machine.run("cat status printed", _SHELL, keep=2 * _TAIL + 100)
        status, _, printed = seen.output.partition("\n")
        if not status.isdecimal():
            return "broke the bridge's pipes, or wrote something else to them"
        last = f"It last printed:\n{printed.strip()}" if printed.strip() else "It printed nothing"
        return f"ended with status {status}. {last}"


def _install(machine: Machine, program: Program) -> None:
    library = f"mkdir -p {_HOME}/lib {_WORLD} && cat >{_HOME}/lib/spanmend_bridge.py"
    chore(machine, "copying the bridge", library, stdin=Path(__file__).with_name("guest.py"))
    if program.files:
        unpack(machine, program.files, _WORLD)
    if program.source:
        copy = f"cat >{_WORLD}/{quote(program.script)}"
        chore(machine, "copying the guest's script", copy, stdin=program.source)


def _reply_in(line: str) -> _Reply | None:
    try:
        return _Reply.model_validate(json.loads(line))
    except (ValueError, RecursionError):
        return None
