"""Changes to a run's calls. They need not be neighbours."""

from collections.abc import Iterable
from dataclasses import dataclass

from spanmend.cases.actions import Action, Actions, ToolCall
from spanmend.explaining.calls.values import Path, Value, with_value


@dataclass(frozen=True, eq=False)
class Drop:
    step: int


@dataclass(frozen=True, eq=False)
class SetArgument:
    step: int
    path: Path
    was: Value
    needed: Value


@dataclass(frozen=True, eq=False)
class Swap:
    """For an action that has no arguments."""

    step: int
    action: Action


@dataclass(frozen=True, eq=False)
class Add:
    step: int
    """It goes before this one. One past the last step is the end."""
    action: Action
    order: int
    """Its place in the target, by which those at one place are ordered."""


CallChange = Drop | SetArgument | Swap | Add
CallChanges = tuple[CallChange, ...]


def changed_action(action: Action, changes: Iterable[CallChange]) -> Action:
    for change in changes:
        if isinstance(change, Swap):
            action = change.action
        elif isinstance(change, SetArgument) and isinstance(action, ToolCall):
            arguments = with_value(action.arguments, change.path, change.needed)
            action = ToolCall.model_validate({**action.model_dump(), "arguments": arguments})
    return action


def changed_run(recorded: Actions, changes: CallChanges) -> Actions:
    actions: list[Action] = []
    for step in range(1, len(recorded) + 2):
        own = [each for each in changes if each.step == step]
        added = sorted((each for each in own if isinstance(each, Add)), key=lambda each: each.order)
        actions += (each.action for each in added)
        if step <= len(recorded) and not any(isinstance(each, Drop) for each in own):
            actions.append(changed_action(recorded[step - 1], own))
    return (*actions,)
