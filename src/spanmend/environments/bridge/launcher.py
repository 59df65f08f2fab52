"""What a guest needs, and starting one in a new machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field, JsonValue, TypeAdapter

from spanmend.base import Model
from spanmend.cases.actions import Actions
from spanmend.environments.bridge.channel import ANYTHING, HOME, WORLD, Channel
from spanmend.environments.bridge.interpreter import ask
from spanmend.environments.protocol import Fidelity
from spanmend.environments.shell.environment import BASE_VARIABLES
from spanmend.environments.shell.internal_commands import run_internal, unpack
from spanmend.files import outermost
from spanmend.sandboxes.choose import open_sandbox
from spanmend.sandboxes.file_store import FileStore
from spanmend.sandboxes.protocol import Machine, SandboxOptions

_LEAST_PATIENCE = 300
"""Seconds for all but a step: libraries can be slow to import."""
_VARIABLES = {
    **BASE_VARIABLES,
    "LANG": "C.UTF-8",
    "PYTHONPATH": f"{HOME}/lib",
    "PYTHONHASHSEED": "0",  # or the order of a set would differ between attempts
    "PYTHONUNBUFFERED": "1",
    "DO_NOT_TRACK": "1",
}


@dataclass(frozen=True)
class Guest:
    script: Path | str
    """A file of ours, or the name of one among the `files`."""
    config: dict[str, JsonValue]
    fidelity: Fidelity
    files: Path | None = None
    """A tar file. It is unpacked in the folder where the guest starts."""
    mounts: tuple[Path, ...] = ()
    """Shown read-only. They must come from the operator, and never from the case."""
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 60
    """Seconds a step."""
    protects_reference: bool = False
    """Its reference may not be stored in the clear, so a run gets only its digest."""
    name: str = ""
    """What messages call it, if its user knows it by a name."""
    judge: "Guest | None" = None
    """Another guest, which judges what this one saves and gives the reference. It runs no action,
    so its mounts may hold the answers."""


class GuestDescription(Model):
    saves: bool
    reports: bool
    instructions: str = ""
    reference: Actions = ()
    versions: dict[str, str] = Field(default_factory=dict)
    tools: tuple[dict[str, JsonValue], ...] = ()
    libraries: tuple[str, ...] = ()


_DESCRIPTION = TypeAdapter(GuestDescription)


class Launcher:
    def __init__(self, guest: Guest, name: str, options: SandboxOptions) -> None:
        self.guest = guest
        self._name = name
        self.patience = max(guest.timeout, _LEAST_PATIENCE)
        self._description: GuestDescription | None = None
        python = ask(options.python) if options.python else None
        self._python = str(python.program) if python else "python3"
        self.mounts = outermost(
            (*options.mounts, *guest.mounts, *(python.mounts() if python else ()))
        )
        self._sandbox = open_sandbox(options.model_copy(update={"mounts": self.mounts}))
        # The guest adds its versions when it first starts.
        self.ran_on = {"sandbox": self._sandbox.name}
        if image := self._sandbox.image:
            self.ran_on["image"] = image.digest
        if python:
            self.ran_on["python"] = f"Python {python.version}"

    def new_guest(self) -> Channel:
        machine, channel = self.new_process()
        try:
            channel.call("start", self.guest.config, gives=ANYTHING)
            if self._description is None:  # before any action, which could change the answers
                self._description = channel.call("describe", gives=_DESCRIPTION)
                for name, version in self._description.versions.items():
                    self.ran_on.setdefault(name, version)
        except BaseException:
            machine.close()
            raise
        return channel

    def new_process(self, *, direct: bool = False) -> tuple[Machine, Channel]:
        """Start the guest's script, but no world in it."""
        machine = self._sandbox.boot()
        try:
            command = self._install(machine)
            return machine, Channel(machine, command, self._name, self.patience, direct=direct)
        except BaseException:
            machine.close()
            raise

    def new_store(self) -> FileStore:
        return self._sandbox.new_store()

    def description(self) -> GuestDescription:
        if self._description is None:
            self.new_guest().close()
        assert self._description
        return self._description

    def close(self) -> None:
        self._sandbox.close()

    def _install(self, machine: Machine) -> list[str]:
        """Returns the guest's command line."""
        library = f"mkdir -p {HOME}/lib {WORLD} && cat >{HOME}/lib/spanmend_bridge.py"
        run_internal(
            machine, "copying the bridge", library, stdin=Path(__file__).with_name("guest.py")
        )
        if self.guest.files:
            unpack(machine, self.guest.files, WORLD)
        if isinstance(script := self.guest.script, Path):
            run_internal(
                machine,
                "copying the guest's script",
                f"cat >{HOME}/lib/spanmend_world.py",
                stdin=script,
            )
            script = "../lib/spanmend_world.py"
        variables = (f"{name}={value}" for name, value in {**_VARIABLES, **self.guest.env}.items())
        return ["env", *variables, self._python, f"./{script}"]
