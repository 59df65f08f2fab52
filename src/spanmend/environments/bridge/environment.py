"""An Environment whose world is a Python script in the sandbox.

A guest's variables cannot be copied, so there are no keys and no snapshots: each start is a new
machine and a new process.
"""

from collections.abc import Callable
from contextlib import closing
from typing import Annotated

from pydantic import Field, JsonValue, StrictBool, StrictInt, TypeAdapter

from spanmend.base import digest_of
from spanmend.cases.actions import Action, Actions, Code, Observation
from spanmend.cases.case import Case
from spanmend.environments.bridge.channel import ANYTHING, Channel, NoAnswer
from spanmend.environments.bridge.interpreter import ask
from spanmend.environments.bridge.launcher import Guest, Launcher
from spanmend.environments.protocol import Standing, Verdict
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.choose import require_sandbox
from spanmend.sandboxes.output import KEPT_BYTES, OutputBuffer
from spanmend.sandboxes.protocol import SandboxOptions

__all__ = ["BridgeEnvironment", "Guest", "is_a_stand_in", "require_bridge"]

_NOT_RUN = Observation(exit_code=126, output="not run: an earlier step timed out\n")
_STAND_IN = "# the task's own solution, which is protected; its digest is "
_OUTCOME = TypeAdapter(tuple[StrictInt, str])
_VERDICT = TypeAdapter(tuple[StrictBool, str])
_PROGRESS: TypeAdapter[float | None] = TypeAdapter(Annotated[float, Field(ge=0, le=1)] | None)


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


class BridgeEnvironment(Launcher):
    can_judge = True
    warnings: tuple[str, ...] = ()

    def __init__(self, guest: Guest, case: Case, options: SandboxOptions) -> None:
        kind = case.environment.kind
        super().__init__(guest, guest.name or f"the {kind} guest", options)
        self.case = case
        self.fidelity = guest.fidelity
        self.judges: Launcher = self
        if guest.judge is None:
            return
        try:
            self.judges = Launcher(guest.judge, f"the {kind} judge", options)
        except BaseException:
            self.close()
            raise
        for hidden in sorted(set(guest.judge.mounts) - set(guest.mounts)):
            if shown := next(filter(hidden.is_relative_to, self.mounts), None):
                self.warnings += (f"actions can read the judge's {hidden}, as {shown} is shown",)

    def reference(self) -> Actions:
        actions = self.case.reference or self.judges.description().reference
        if foreign := {action.kind for action in actions} - self.case.environment.action_kinds:
            raise EnvironmentFailure(
                f"the world's reference holds an action of kind {min(foreign)}, "
                f"and its language is {self.case.environment.language}"
            )
        is_protected = self.guest.protects_reference and not self.case.reference
        return tuple(map(_stand_in, actions)) if is_protected else actions

    def stood_for(self, action: Action) -> Action | None:
        """The protected action that this one names, if it names one. A model cannot guess the
        digest, and so cannot run the solution this way."""
        if not (self.guest.protects_reference and is_a_stand_in(action)):
            return None
        return next(
            (a for a in self.judges.description().reference if _stand_in(a) == action), None
        )

    def instructions(self) -> str:
        return self.description().instructions

    def beyond_repair(self) -> str | None:
        return None

    def start(self, *, confirming: bool = False) -> "LiveGuest":
        return LiveGuest(self, self.new_guest())

    def close(self) -> None:
        try:
            super().close()
        finally:
            if self.judges is not self:
                self.judges.close()


class LiveGuest:
    def __init__(
        self,
        environment: BridgeEnvironment,
        channel: Channel,
        end: Callable[[], None] | None = None,
    ) -> None:
        """`end` is called in place of closing the channel."""
        self._environment, self._end = environment, end or channel.close
        self._channel: Channel | None = channel
        """None once a step has timed out."""

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        spec, timeout = self._environment.case.environment, self._environment.guest.timeout
        if action.kind not in spec.action_kinds:
            raise EnvironmentFailure(f"this {spec.kind} case takes no action of kind {action.kind}")
        if self._channel is None:
            return _NOT_RUN
        protected = self._environment.stood_for(action)
        sent = (protected or action).model_dump(mode="json")
        try:
            exit_code, output = self._channel.call("step", sent, gives=_OUTCOME, timeout=timeout)
        except NoAnswer:
            self.close()
            return Observation(exit_code=None, output="")
        kept = OutputBuffer(KEPT_BYTES)
        kept.write(b"" if protected else output.encode(errors="replace"))  # it may quote the code
        return kept.observation(exit_code)

    def judge(self) -> Verdict:
        if self._channel is None:
            reason = "a step timed out, and the state was lost with its interpreter"
            return Verdict(passed=False, reason=reason, timed_out=True)
        if not (self._environment.guest.judge or self._environment.description().saves):
            return _verdict(self._channel)
        saved = self._channel.call("save", gives=ANYTHING)
        self.close()
        with closing(self._environment.judges.new_guest()) as untouched:
            return _verdict(untouched, saved)

    def standing(self) -> Standing:
        if self._channel is None or not self._environment.description().reports:
            return Standing(over=self._channel is None)
        return Standing(progress=self._channel.call("progress", gives=_PROGRESS))

    def differences(self) -> None:
        return None

    def state_key(self) -> None:
        return None

    def snapshot(self) -> None:
        return None

    def close(self) -> None:
        if self._channel:
            self._channel = None
            self._end()


def is_a_stand_in(action: Action) -> bool:
    return isinstance(action, Code) and action.source.startswith(_STAND_IN)


def _stand_in(action: Action) -> Code:
    return Code(source=f"{_STAND_IN}{digest_of(action.key)}")


def _verdict(channel: Channel, *saved: JsonValue) -> Verdict:
    passed, reason = channel.call("judge", *saved, gives=_VERDICT)
    reason = reason[:KEPT_BYTES].encode(errors="replace").decode()
    return Verdict(passed=passed, reason="" if passed else reason or "the check failed")
