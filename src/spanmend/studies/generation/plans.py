"""A task with its plan, and an agent that follows a plan with the values it really gets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import JsonValue

from spanmend.cases.actions import ToolCall
from spanmend.environments.controlled.signatures import Tool
from spanmend.environments.controlled.world import ControlledSpec, Effect


class ResultOf(NamedTuple):
    place: int


Argument = ResultOf | str | int


class Intent(NamedTuple):
    place: int | None
    """In the correct plan, from 0. None for a call that is no part of it."""
    tool: str
    arguments: tuple[Argument, ...]


@dataclass(frozen=True)
class Task:
    id: str
    text: str
    spec: ControlledSpec
    plan: tuple[Intent, ...]
    tools: Mapping[str, Tool]
    given: Mapping[str, Sequence[str | int]]
    """By type, the values that the agent has without any call."""

    def values(self, kind: str, before: int) -> list[Argument]:
        """Those of a type that the agent has when it reaches a place, the newest last."""
        results = (p for p in range(before) if self.tools[self.plan[p].tool].returns == kind)
        return [*self.given.get(kind, ()), *map(ResultOf, results)]


class PlannedRun(NamedTuple):
    calls: list[tuple[ToolCall, int, str]]
    """Each with its exit code and output."""
    passed: bool


class Follower:
    """It never notices a mistake. For a result that it lacks it takes its newest value of that
    type, and if it has none it leaves the argument out."""

    def __init__(self, task: Task) -> None:
        self._tools = task.tools
        self._world = task.spec.world()
        # The runs of one task share most of their calls.
        self._prepared: dict[object, tuple[ToolCall, Effect]] = {}

    def follow(self, intents: Iterable[Intent]) -> PlannedRun:
        state = self._world.start
        results: dict[int | None, str] = {}
        newest: dict[str, str] = {}
        calls = []
        for place, name, planned in intents:
            tool = self._tools[name]
            arguments: dict[str, JsonValue] = {}
            for (parameter, kind), argument in zip(tool.parameters.items(), planned, strict=True):
                if not isinstance(argument, ResultOf):
                    arguments[parameter] = argument
                elif value := results.get(argument.place) or newest.get(kind):
                    arguments[parameter] = value
            key = (name, *arguments.items())
            if key not in self._prepared:
                call = ToolCall(name=name, arguments=arguments)
                self._prepared[key] = call, self._world.prepare(call)
            call, effect = self._prepared[key]
            state, exit_code, output = effect(state)
            if exit_code == 0:
                results[place] = newest[tool.returns] = output.partition(" ")[0]
            calls.append((call, exit_code, output))
        return PlannedRun(calls, not self._world.fault(state))
