"""An Environment whose world is a Python script in the sandbox.

A guest's variables cannot be copied, so there are no keys and no snapshots: each start is a new
machine and a new process.
"""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, JsonValue, StrictBool, StrictInt, TypeAdapter

from spanmend.base import Model
from spanmend.cases.actions import Action, Actions, Observation
from spanmend.cases.case import Case
from spanmend.environments.bridge.channel import Channel, NoAnswer, Program
from spanmend.environments.bridge.interpreter import Interpreter, ask, outermost
from spanmend.environments.protocol import Fidelity, Standing, Verdict
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.choose import open_sandbox, require_sandbox
from spanmend.sandboxes.output import KEPT_BYTES, OutputBuffer
from spanmend.sandboxes.protocol import SandboxOptions

_LEAST_PATIENCE = 300
"""Seconds for all but a step: libraries can be slow to import."""
_NOT_RUN = Observation(exit_code=126, output="not run: an earlier step timed out\n")


class _Description(Model):
    saves: bool
    reports: bool
    instructions: str = ""
    reference: Actions = ()
    versions: dict[str, str] = Field(default_factory=dict)


_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)
_DESCRIPTION = TypeAdapter(_Description)
_OUTCOME = TypeAdapter(tuple[StrictInt, str])
_VERDICT = TypeAdapter(tuple[StrictBool, str])
_PROGRESS: TypeAdapter[float | None] = TypeAdapter(Annotated[float, Field(ge=0, le=1)] | None)


@dataclass(frozen=True)
class Guest:
    script: Path | str
    """A file of ours, or the name of one among the `files`."""
    config: dict[str, JsonValue]
    fidelity: Fidelity
    files: Path | None = None
    """A tar file. It is unpacked in the script's folder, where the guest also starts."""
    mounts: tuple[Path, ...] = ()
    """Shown read-only. They must come from the operator, and never from the case."""
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 60
    """Seconds a step."""


def require_bridge(options: SandboxOptions, library: str = "", how_to_install: str = "") -> None:
    """For a spec's `require`. With no `library` to find, `--python` is optional."""
    if library and not options.python:
        raise EnvironmentFailure(
            f"give --python PATH, a Python in which {library} is installed. {how_to_install}"
        )
    if options.python:
        interpreter = ask(options.python, *filter(None, [library]))
        if not interpreter.has_library:
            raise EnvironmentFailure(f"--python {options.python} lacks {library}. {how_to_install}")
        interpreter.mounts()
    require_sandbox(options)


class BridgeEnvironment:
    can_judge = True
    warnings: tuple[str, ...] = ()

    def __init__(self, guest: Guest, case: Case, options: SandboxOptions) -> None:
        self.guest = guest
        self.case = case
        self.fidelity = guest.fidelity
        self.patience = max(guest.timeout, _LEAST_PATIENCE)
        interpreter = ask(options.python) if options.python else None
        self._program = _program(guest, interpreter)
        mounts = (*options.mounts, *guest.mounts, *(interpreter.mounts() if interpreter else ()))
        self._sandbox = open_sandbox(options.model_copy(update={"mounts": outermost(mounts)}))
        self._description: _Description | None = None
        # The guest adds its versions when it first starts.
        self.ran_on = {"sandbox": self._sandbox.name}
        if image := self._sandbox.image:
            self.ran_on["image"] = image.digest
        if interpreter:
            self.ran_on["python"] = f"Python {interpreter.version}"

    def reference(self) -> Actions:
        return self.case.reference or self.description().reference

    def instructions(self) -> str:
        return self.description().instructions

    def beyond_repair(self) -> str | None:
        return None

    def start(self, *, confirming: bool = False) -> "LiveGuest":
        return LiveGuest(self, self.new_guest())

    def close(self) -> None:
        self._sandbox.close()

    def description(self) -> _Description:
        if self._description is None:
            self.new_guest().close()
        assert self._description
        return self._description

    def new_guest(self) -> Channel:
        machine = self._sandbox.boot()
        try:
            channel = Channel(machine, self._program, f"the {self.case.environment.kind} guest")
            channel.call("start", self.guest.config, gives=_ANYTHING, timeout=self.patience)
            if self._description is None:  # before any action, which could change the answers
                told = channel.call("describe", gives=_DESCRIPTION, timeout=self.patience)
                self._description = told
                for name, version in told.versions.items():
                    self.ran_on.setdefault(name, version)
        except BaseException:
            machine.close()
            raise
        return channel


class LiveGuest:
    def __init__(self, environment: BridgeEnvironment, channel: Channel) -> None:
        self._environment = environment
        self._channel: Channel | None = channel
        """None once a step has timed out."""

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        spec, timeout = self._environment.case.environment, self._environment.guest.timeout
        if action.kind not in spec.action_kinds:
            raise EnvironmentFailure(f"this {spec.kind} case takes no action of kind {action.kind}")
        if self._channel is None:
            return _NOT_RUN
        sent = action.model_dump(mode="json")
        try:
            exit_code, output = self._channel.call("step", sent, gives=_OUTCOME, timeout=timeout)
        except NoAnswer:
            self.close()
            return Observation(exit_code=None, output="")
        kept = OutputBuffer(KEPT_BYTES)
        kept.write(output.encode(errors="replace"))
        return kept.observation(exit_code)

    def judge(self) -> Verdict:
        environment = self._environment
        if self._channel is None:
            reason = "a step timed out, and the state was lost with its interpreter"
            return Verdict(passed=False, reason=reason, timed_out=True)
        if not environment.description().saves:
            return self._verdict(self._channel)
        saved = self._channel.call("save", gives=_ANYTHING, timeout=environment.patience)
        self.close()
        with closing(environment.new_guest()) as untouched:
            return self._verdict(untouched, saved)

    def standing(self) -> Standing:
        environment = self._environment
        if self._channel is None or not environment.description().reports:
            return Standing(over=self._channel is None)
        progress = self._channel.call("progress", gives=_PROGRESS, timeout=environment.patience)
        return Standing(progress=progress)

    def differences(self) -> None:
        return None

    def state_key(self) -> None:
        return None

    def snapshot(self) -> None:
        return None

    def close(self) -> None:
        if channel := self._channel:
            self._channel = None
            channel.close()

    def _verdict(self, channel: Channel, *saved: JsonValue) -> Verdict:
        patience = self._environment.patience
        passed, reason = channel.call("judge", *saved, gives=_VERDICT, timeout=patience)
        reason = reason[:KEPT_BYTES].encode(errors="replace").decode()
        return Verdict(passed=passed, reason="" if passed else reason or "the check failed")


def _program(guest: Guest, interpreter: Interpreter | None) -> Program:
    python = str(interpreter.program) if interpreter else "python3"
    if isinstance(guest.script, Path):
        return Program(python, "world.py", guest.script, guest.files, guest.env)
    return Program(python, guest.script, None, guest.files, guest.env)
