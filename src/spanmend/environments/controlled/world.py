"""An environment that is a pure function, on the ordinary protocol."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

from spanmend.cases.actions import Action, Actions, Observation, ToolCall
from spanmend.cases.case import Case
from spanmend.environments.protocol import Fidelity, OpenableSpec, Verdict
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.protocol import SandboxOptions

State = Any
"""Immutable and hashable. Equal states have equal `repr`s, and unequal ones do not."""
Effect = Callable[[State], tuple[State, int, str]]
"""Gives the next state, the exit code and the output. A study calls it very often."""


class World(Protocol):
    @property
    def start(self) -> State: ...

    @property
    def instructions(self) -> str: ...

    def prepare(self, call: ToolCall) -> Effect:
        """Any call has an effect. A wrong one exits 1 and says why."""

    def fault(self, state: State) -> str:
        """Why this end state fails; empty if it passes."""


@runtime_checkable
class PlannedWorld(Protocol):
    def plan(self, state: State) -> Actions:
        """Give what is left of the task, whether or not the state can still pass."""


class ControlledSpec(OpenableSpec):
    action_kinds = frozenset({"tool_call"})
    in_memory = True

    @abstractmethod
    def world(self) -> World: ...

    def open(self, case: Case, options: SandboxOptions) -> "WorldEnvironment":
        return WorldEnvironment(self.world(), case.reference)


class WorldEnvironment:
    fidelity = Fidelity({}, exact=True)
    can_judge = True
    warnings: tuple[str, ...] = ()

    def __init__(self, world: World, reference: Actions) -> None:
        self.ran_on: dict[str, str] = {}
        self._world = world
        self._reference = reference

    def reference(self) -> Actions:
        return self._reference

    def instructions(self) -> str:
        return self._world.instructions

    def beyond_repair(self) -> None:
        return None

    def start(self, *, confirming: bool = False) -> "LiveWorld":
        kind = LivePlannedWorld if isinstance(self._world, PlannedWorld) else LiveWorld
        return kind(self._world, self._world.start)

    def close(self) -> None:
        pass


@dataclass
class LiveWorld:
    """It is its own kind of snapshot, since states are immutable."""

    world: World
    state: State
    size: int = 1000

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        if not isinstance(action, ToolCall):
            raise EnvironmentFailure(f"it takes tool calls, and no action of kind {action.kind}")
        self.state, exit_code, output = self.world.prepare(action)(self.state)
        return Observation(exit_code=exit_code, output=output)

    def judge(self) -> Verdict:
        fault = self.world.fault(self.state)
        return Verdict(passed=not fault, reason=fault)

    def differences(self) -> None:
        return None

    def state_key(self) -> str:
        return repr(self.state)

    def snapshot(self) -> "LiveWorld":
        return replace(self)

    def fork(self) -> "LiveWorld":
        return replace(self)

    def close(self) -> None:
        pass


class LivePlannedWorld(LiveWorld):
    def plan(self) -> Actions:
        assert isinstance(self.world, PlannedWorld)
        return self.world.plan(self.state)
