"""Changes to a run's calls. They need not be neighbours."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from spanmend.cases.actions import Action, Actions
from spanmend.explaining.calls.ids import Ids, Planned
from spanmend.explaining.calls.values import Path, Value, with_argument


@dataclass(frozen=True, eq=False)
class Drop:
    step: int


@dataclass(frozen=True, eq=False)
class SetArgument:
    step: int
    path: Path
    was: Value
    needed: Value
    ids: Ids = field(default_factory=dict)
    """Those of the target's whole call."""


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
    ids: Ids = field(default_factory=dict)


CallChange = Drop | SetArgument | Swap | Add
CallChanges = tuple[CallChange, ...]


def name_of_added(order: int) -> Hashable:
    """In a changed run, a recorded call is named by its step, and an added one by this."""
    return "added", order


def changed_run(recorded: Actions, ids: Mapping[int, Ids], changes: CallChanges) -> list[Planned]:
    """`ids` are those in the recorded calls, by step."""
    plan: list[Planned] = []
    for step in range(1, len(recorded) + 2):
        own = [each for each in changes if each.step == step]
        added = sorted((each for each in own if isinstance(each, Add)), key=lambda each: each.order)
        plan += (Planned(name_of_added(each.order), each.action, each.ids) for each in added)
        if step <= len(recorded) and not any(isinstance(each, Drop) for each in own):
            plan.append(_changed(Planned(step, recorded[step - 1], ids.get(step, {})), own))
    return plan


def _changed(call: Planned, changes: list[CallChange]) -> Planned:
    step, action, ids = call
    for change in changes:
        if isinstance(change, Swap):
            action, ids = change.action, {}
        elif isinstance(change, SetArgument):
            action, depth = with_argument(action, change.path, change.needed), len(change.path)
            ids = {
                **{path: each for path, each in ids.items() if path[:depth] != change.path},
                **{path: each for path, each in change.ids.items() if path[:depth] == change.path},
            }
    return Planned(step, action, ids)
