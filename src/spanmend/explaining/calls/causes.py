"""A least set of changes to calls as causes, each with what the log shows about it."""

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from spanmend.cases.actions import Action, Actions, ToolCall
from spanmend.cases.case import Case
from spanmend.environments.tool_calls import record_named_by
from spanmend.execution.changed_runs import ChangedRuns
from spanmend.explaining.calls.changes import Add, CallChanges, SetArgument, name_of_added
from spanmend.explaining.calls.evidence import Log, holds, telling_values
from spanmend.explaining.calls.values import (
    ABSENT,
    Value,
    are_equal,
    differences,
    name_of,
    paths_and_leaves,
    plain,
    value_at,
    with_argument,
)
from spanmend.records.explanation import CallCause, Changed, TargetKind
from spanmend.text import clip

_MOST_RECORDS, _LONGEST_REFUSAL = 20, 1000


def causes_of(
    changes: CallChanges,
    mended: Mapping[Hashable, Action],
    target: TargetKind,
    case: Case,
    runs: ChangedRuns,
    writing: Mapping[int, Action],
) -> tuple[CallCause, ...]:
    """Give them in the order of the changed run, whose actions `mended` has by their names."""
    turns, told = case.environment.turns, runs.replayer.environment.instructions()
    log = Log(case.steps, turns, told, "" if turns else case.task or "")
    evidence = _Evidence(log, runs, mended, writing)
    causes = []
    for step in sorted({each.step for each in changes}):
        own = [each for each in changes if each.step == step]
        added = sorted((each for each in own if isinstance(each, Add)), key=lambda each: each.order)
        found = [*map(evidence.of_missing, added)]
        edits = tuple(each for each in own if not isinstance(each, Add))
        if edits and mended.get(step) != case.actions[step - 1]:  # else an id only kept its value
            found.append(evidence.of_recorded(step, edits))
        causes += [CallCause.model_validate({"target": target, **each}) for each in found]
    return (*causes,)


def tool_of(action: Action) -> str:
    """Of a command, that is its first word."""
    if isinstance(action, ToolCall):
        return action.name
    return "".join(re.findall(r"\w[\w.-]*", str(action))[:1])


def differing_records(runs: ChangedRuns, mended: Actions) -> dict[str, Changed]:
    """Compare what the recorded run leaves in the environment's records with what it should."""
    ours, theirs = (runs.records_after(each) for each in (runs.actions, mended))
    found = {}
    for name in sorted({*ours, *theirs}):
        start = (ours.get(name) or theirs[name]).at_start
        was, needed = (side[name].now if name in side else start for side in (ours, theirs))
        for path, a, b in differences(was, needed, (name,)):
            found[name_of(path)] = _changed(a, b)
    return dict([*found.items()][:_MOST_RECORDS])


def _changed(was: Value, needed: Value) -> Changed:
    absent = "was" if was is ABSENT else "needed" if needed is ABSENT else None
    return Changed.model_validate({"was": plain(was), "needed": plain(needed), "absent": absent})


def _called(action: Action) -> dict[str, Any]:
    if isinstance(action, ToolCall):
        return {"tool": action.name, "caller": action.caller}
    return {"verb": tool_of(action)}


@dataclass(frozen=True)
class _Evidence:
    log: Log
    runs: ChangedRuns
    mended: Mapping[Hashable, Action]
    writing: Mapping[int, Action]

    def of_missing(self, add: Add) -> dict[str, Any]:
        call = self.mended[name := name_of_added(add.order)]
        values = telling_values(call.arguments) if isinstance(call, ToolCall) else []
        return {
            **_called(call),
            "kind": "missing",
            "steps": (),
            "call": call,
            "before": add.step if add.step <= len(self.log.steps) else None,
            "tried_instead": next(self._tried_instead(call), None),
            "seen_at": self.log.seen_at(values),
            "never_shown": self._never_shown(name, values),
        }

    def of_recorded(self, step: int, changes: CallChanges) -> dict[str, Any]:
        action, seen = self.runs.actions[step - 1], self.runs.recorded.observations[step - 1]
        refusal = clip(seen.output, _LONGEST_REFUSAL) if seen.exit_code else None
        facts = {**_called(action), "steps": (step,), "refusal": refusal}
        if (call := self.mended.get(step)) is None:
            return {**facts, "kind": "harmful"}
        arguments = {
            name_of(each.path): (each.was, value_at(call.arguments, each.path))
            for each in changes
            if isinstance(each, SetArgument) and isinstance(call, ToolCall)
        }
        arguments = {name: pair for name, pair in arguments.items() if not are_equal(*pair)}
        needed = [each for was, new in arguments.values() for each in telling_values(new, was)]
        origins = (
            self.log.came_from(name, telling_values(*pair), step)
            for name, pair in arguments.items()
        )
        return {
            **facts,
            "kind": "wrong",
            "call": call,
            "arguments": {name: _changed(*pair) for name, pair in arguments.items()},
            "seen_at": self.log.seen_at(needed),
            "came_from": next(filter(None, origins), None),
            "never_shown": self._never_shown(step, needed),
        }

    def _tried_instead(self, call: Action) -> Iterator[int]:
        """A call that the mended run keeps as it was, and that worked, did other work."""
        environment, seen = self.runs.replayer.environment, self.runs.recorded.observations
        if isinstance(call, ToolCall) and (record := record_named_by(environment, call)):
            for step, other in self.writing.items():
                if (
                    isinstance(other, ToolCall)
                    and other.name != call.name
                    and record_named_by(environment, other) == record
                    and (step not in self.mended or seen[step - 1].exit_code or self._shuts(step))
                ):
                    yield step

    def _shuts(self, step: int) -> bool:
        """Say whether an added call had to go just before this step."""
        names = [*self.mended]
        return (at := names.index(step)) > 0 and not isinstance(names[at - 1], int)

    def _never_shown(self, name: Hashable, values: list[JsonValue]) -> tuple[JsonValue, ...]:
        """Leave out those that the mended run shows before the call, and those that may be any."""
        if not (unseen := self.log.never_shown(values)):
            return ()
        earlier = (*self.mended.values(),)[: [*self.mended].index(name)]
        shown = "\n".join(self.runs.outputs(earlier).values())
        return tuple(e for e in unseen if not holds(shown, e) and self._is_needed(name, e))

    def _is_needed(self, name: Hashable, value: JsonValue) -> bool:
        call = self.mended[name]
        assert isinstance(call, ToolCall)
        other = value + 1 if isinstance(value, int | float) else f"{value}0"
        path = next(path for path, leaf in paths_and_leaves(call.arguments) if leaf == value)
        changed = {**self.mended, name: with_argument(call, path, other)}
        return self.runs.passes((*changed.values(),)) is False
