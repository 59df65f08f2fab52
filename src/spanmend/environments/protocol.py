"""The Environment protocol: all that the search knows of where actions run.

A method that cannot do its work raises EnvironmentFailure. That is never a verdict: from `judge`
it means "cannot judge".
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol, runtime_checkable

from pydantic import Field

from spanmend.base import Model
from spanmend.cases.actions import Action, Actions, Observation
from spanmend.cases.case import Case, EnvironmentSpec
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.protocol import SandboxOptions

TestResult = Literal["passed", "failed", "skipped"]


class Verdict(Model):
    passed: bool
    reason: str = ""
    """Why it failed."""
    exit_code: int | None = None
    output: str = ""
    timed_out: bool = False
    output_sha256: str | None = None
    """Of the whole output, if `output` is only its head and tail."""
    state: str | None = None
    """A digest of the state that was judged, where there is one."""
    flaky: bool = False
    """Run again on the same state, the check gave the other verdict."""
    tests: dict[str, TestResult] = Field(default_factory=dict, exclude_if=lambda tests: not tests)
    """Each test's result, by its name, where the environment tells them apart."""
    tests_passed: int | None = Field(default=None, exclude_if=lambda value: value is None)
    """How many passed, if a test runner said so. It may name only those that failed."""
    changed_tests: dict[str, str] = Field(default_factory=dict, exclude_if=lambda paths: not paths)
    """A digest of each start-up hook, and of each of the start state's test files, that differs
    from the start state. It is empty for one that is gone."""
    needs_changed_tests: tuple[str, ...] = Field(default=(), exclude_if=lambda paths: not paths)
    """It passed, but it fails once these files of the start state are put back."""
    lacks: str | None = Field(default=None, exclude_if=lambda value: value is None)
    """The program that the check itself could not find."""
    tampered: bool = Field(default=False, exclude_if=lambda tampered: not tampered)
    """A protected path has changed, so the check was not run."""
    unmet: tuple[str, ...] = Field(default=(), exclude_if=lambda tests: not tests)
    """The tests of the check's `must_pass` that did not pass."""
    messages: dict[str, str] = Field(default_factory=dict, exclude_if=lambda said: not said)
    """What the first of the failing tests said, by their names."""


@dataclass(frozen=True)
class Fidelity:
    """How an environment's outputs are compared with recorded ones."""

    normalisers: Mapping[str, Callable[[str], str]]
    """By name, applied in order. Each removes one way in which equal runs print differently."""
    exact: bool = False
    """Exit codes and outputs must all match, whatever the operator allows."""
    strict: bool = False
    """Outputs are compared even where there is an exit code, as under `--strict`."""


class Snapshot(Protocol):
    @property
    def size(self) -> int:
        """Roughly the bytes that it holds, on disk or in memory."""

    def fork(self) -> "Live":
        """A new live environment in this state. Nothing done there shows anywhere else."""

    def close(self) -> None: ...


class Live(Protocol):
    def step(self, action: Action, *, apart: bool = False) -> Observation:
        """`apart` asks for stderr on its own, where there is such a thing."""

    def judge(self) -> Verdict:
        """The check's verdict on the present state. After it, only `close` may be called."""

    def differences(self) -> tuple[str, ...] | None:
        """What is not as the recorded run left it; None if the recording does not say."""

    def state_key(self) -> str | None:
        """Equal only for states that no later step and no verdict can tell apart; else None."""

    def snapshot(self) -> Snapshot | None:
        """Asked only of a state that has just given a key. None: it cannot be forked."""

    def close(self) -> None: ...


class Standing(Model):
    """What an environment tells an agent of how it is doing."""

    progress: float | None = None
    """From 0 to 1, in the environment's own measure."""
    over: bool = False
    """The episode has ended, and no further action has any effect."""


@runtime_checkable
class Reporting(Protocol):
    """A Live may be this too."""

    def standing(self) -> Standing:
        """Changes nothing."""


@runtime_checkable
class Planning(Protocol):
    """A Live may be this too. Its planner reads the hidden state and the goal: it is an oracle."""

    def plan(self) -> Actions:
        """Actions after which the check should pass; none if it does, or if no way is known."""


Inventory = Mapping[str, str]
"""For each path, text that is equal only if the file is. A folder's path ends in a slash."""


@runtime_checkable
class Inventoried(Protocol):
    """A Live may be this too. Then a repair's result names the files that it changed."""

    def inventory(self) -> Inventory | None:
        """Changes nothing. None if it is not known."""


def inventory_of(live: Live) -> Inventory | None:
    """It only describes a state, so its failure is not the case's."""
    try:
        return live.inventory() if isinstance(live, Inventoried) else None
    except EnvironmentFailure:
        return None


def standing_of(live: Live) -> Standing:
    return live.standing() if isinstance(live, Reporting) else Standing()


def plan_of(live: Live) -> Actions:
    if not isinstance(live, Planning):
        raise EnvironmentFailure("the environment has no planner")
    return live.plan()


class Environment(Protocol):
    """One case's environment."""

    @property
    def fidelity(self) -> Fidelity: ...

    @property
    def can_judge(self) -> bool: ...

    @property
    def ran_on(self) -> Mapping[str, str]:
        """What the case itself does not fix, such as the sandbox and the image's digest."""

    @property
    def warnings(self) -> tuple[str, ...]:
        """Known ways in which it differs from what the case asks for, so far."""

    def reference(self) -> Actions:
        """The actions of a known solution, if there is one."""

    def instructions(self) -> str:
        """What a model must know to act here, such as the tools and their rules."""

    def beyond_repair(self) -> str | None:
        """Why no change of actions could make the check pass, if that is known beforehand.

        Any lines after the first are taken for a quoted output.
        """

    def start(self, *, confirming: bool = False) -> Live:
        """The start state, built anew. When `confirming`, the verdict may take no shortcut."""

    def close(self) -> None: ...


@runtime_checkable
class KnowingReads(Protocol):
    """An Environment may be this too. Then a step that only reads may differ in a replay."""

    def only_reads(self, action: Action) -> bool:
        """True only if the action is known to change nothing."""


@runtime_checkable
class Guarding(Protocol):
    """An Environment may be this too. Then a pass that was not earned is no repair."""

    def objection(self, passed: Verdict, recorded: Verdict | None) -> str | None:
        """Say why a verdict that passed does not count. An agent's own run has no `recorded`."""


@runtime_checkable
class SharingItsStart(Protocol):
    """An Environment may be this too, if building its start state anew takes long."""

    @property
    def shares_its_start(self) -> bool: ...

    def start_shared(self) -> Live:
        """Like `start`, but it may share the start state with others. No confirmation uses it."""


def shares_its_start(environment: Environment) -> bool:
    return isinstance(environment, SharingItsStart) and environment.shares_its_start


def start_shared(environment: Environment) -> Live:
    if isinstance(environment, SharingItsStart):
        return environment.start_shared()
    return environment.start()


@runtime_checkable
class KeyedByFiles(Protocol):
    """A Live may be this too, if its state key covers more than what its steps write."""

    def files_key(self) -> str | None:
        """Changes nothing. Equal before and after a step only if that step wrote nothing."""


def only_reads(environment: Environment, action: Action) -> bool:
    return isinstance(environment, KnowingReads) and environment.only_reads(action)


def knows_writes(environment: Environment) -> bool:
    """An Environment sets `knows_writes` if `only_reads` tells every read, and no write."""
    return bool(getattr(environment, "knows_writes", False))


def objection_to(environment: Environment, passed: Verdict, recorded: Verdict | None) -> str | None:
    return environment.objection(passed, recorded) if isinstance(environment, Guarding) else None


def files_key_of(live: Live) -> str | None:
    return live.files_key() if isinstance(live, KeyedByFiles) else live.state_key()


def check_may_vary(environment: Environment) -> bool:
    """An Environment sets `check_may_vary` if its verdict on one state might differ by chance."""
    return bool(getattr(environment, "check_may_vary", False))


def is_slow_to_fork(environment: Environment) -> bool:
    """An Environment sets `slow_to_fork` if a key or a fork may cost more than it saves."""
    return bool(getattr(environment, "slow_to_fork", False))


class OpenableSpec(EnvironmentSpec):
    """What an entry point of `spanmend.environments` names."""

    fidelity: ClassVar[Fidelity] = Fidelity({})
    """Its environment's, for the report, which opens none."""

    @property
    def own_check(self) -> str:
        """Say what gives the verdict, for an environment that takes no `check`."""
        return f"the {self.kind} environment's own verdict"

    @abstractmethod
    def open(self, case: Case, options: SandboxOptions) -> Environment: ...

    @classmethod
    def require(cls, options: SandboxOptions) -> None:
        """Raise EnvironmentFailure, saying what to install, if this machine cannot run the kind."""


def open_environment(case: Case, options: SandboxOptions) -> Environment:
    assert isinstance(case.environment, OpenableSpec)
    return case.environment.open(case, options)
