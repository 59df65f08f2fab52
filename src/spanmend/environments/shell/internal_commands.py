"""spanmend's own commands inside a machine, as opposed to a case's."""

from pathlib import Path
from shlex import quote

from spanmend.cases.actions import Observation
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.protocol import OWN_SHELL, Input, Machine, Shell

LARGEST_ANSWER = 64 * 1024**2


def run_internal(
    machine: Machine, what: str, command: str, stdin: Input = None, shell: Shell = OWN_SHELL
) -> str:
    """The command's whole output."""
    seen = machine.run(command, shell, stdin=stdin, keep=LARGEST_ANSWER)
    require_success(what, seen)
    if seen.clipped:
        raise EnvironmentFailure(f"{what} gave more than {LARGEST_ANSWER} bytes")
    return seen.output


def unpack(machine: Machine, archive: Path, folder: str) -> None:
    command = f"mkdir -p {quote(folder)} && tar --no-same-owner -xpf - -C {quote(folder)}"
    run_internal(machine, f"unpacking files into {folder}", command, stdin=archive)


def require_success(what: str, seen: Observation) -> None:
    if seen.exit_code != 0:
        ending = "timed out" if seen.timed_out else f"exited {seen.exit_code}"
        raise EnvironmentFailure(f"{what} {ending}: {seen.output[-1000:].strip()}")
