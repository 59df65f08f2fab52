"""A least set of changes to calls as causes, each with what the log shows about it."""

from collections.abc import Iterator, Mapping
from typing import Any

from spanmend.cases.actions import Action, Actions, ToolCall
from spanmend.cases.case import Case
from spanmend.environments.tool_calls import record_named_by
from spanmend.execution.changed_runs import ChangedRuns
from spanmend.explaining.calls.changes import Add, CallChanges, Drop, SetArgument, changed_action
from spanmend.explaining.calls.evidence import Log, telling_values
from spanmend.explaining.calls.values import differences, name_of, plain
from spanmend.records.explanation import CallCause, Changed, TargetKind
from spanmend.text import clip

_MOST_RECORDS, _LONGEST_REFUSAL = 20, 1000


def causes_of(
    changes: CallChanges,
    target: TargetKind,
    case: Case,
    runs: ChangedRuns,
    writing: Mapping[int, Action],
) -> tuple[CallCause, ...]:
    """Give them in the order of the changed run."""
    told = runs.replayer.environment.instructions()
    turns = case.environment.turns
    log = Log(case.steps, turns, told if turns else f"{told}\n{case.task or ''}")
    causes = []
    for step in sorted({each.step for each in changes}):
        own = [each for each in changes if each.step == step]
        added = sorted((each for each in own if isinstance(each, Add)), key=lambda each: each.order)
        found = [_missing(each, log, runs, writing) for each in added]
        if edits := tuple(each for each in own if not isinstance(each, Add)):
            found.append(_recorded(step, edits, log, runs))
        causes += [CallCause.model_validate({"target": target, **each}) for each in found]
    return (*causes,)


def differing_records(runs: ChangedRuns, mended: Actions) -> dict[str, Changed]:
    """Compare what the recorded run leaves in the environment's records with what it should."""
    ours, theirs = (runs.records_after(each) for each in (runs.actions, mended))
    found = {}
    for name in sorted({*ours, *theirs}):
        start = (ours.get(name) or theirs[name]).at_start
        was, needed = (side[name].now if name in side else start for side in (ours, theirs))
        for path, a, b in differences(was, needed, (name,)):
            found[name_of(path)] = Changed(was=plain(a), needed=plain(b))
    return dict([*found.items()][:_MOST_RECORDS])


def _called(action: Action) -> dict[str, Any]:
    return {"tool": action.name, "caller": action.caller} if isinstance(action, ToolCall) else {}


def _missing(
    add: Add, log: Log, runs: ChangedRuns, writing: Mapping[int, Action]
) -> dict[str, Any]:
    call = add.action
    values = telling_values(call.arguments) if isinstance(call, ToolCall) else []
    return {
        **_called(call),
        "kind": "missing",
        "steps": (),
        "call": call,
        "before": add.step if add.step <= len(log.steps) else None,
        "tried_instead": next(_tried_instead(call, runs, writing), None),
        "seen_at": log.seen_at(values),
        "never_shown": log.never_shown(values),
    }


def _tried_instead(call: Action, runs: ChangedRuns, writing: Mapping[int, Action]) -> Iterator[int]:
    environment = runs.replayer.environment
    if isinstance(call, ToolCall) and (record := record_named_by(environment, call)):
        for step, other in writing.items():
            is_another = isinstance(other, ToolCall) and other.name != call.name
            if (
                is_another
                and isinstance(other, ToolCall)
                and record_named_by(environment, other) == record
            ):
                yield step


def _recorded(step: int, changes: CallChanges, log: Log, runs: ChangedRuns) -> dict[str, Any]:
    action, seen = runs.actions[step - 1], runs.recorded.observations[step - 1]
    refusal = clip(seen.output, _LONGEST_REFUSAL) if seen.exit_code else None
    facts = {**_called(action), "steps": (step,), "refusal": refusal}
    if any(isinstance(each, Drop) for each in changes):
        return {**facts, "kind": "harmful"}
    arguments = {name_of(e.path): e for e in changes if isinstance(e, SetArgument)}
    needed = [v for each in arguments.values() for v in telling_values(each.needed, each.was)]
    origins = (
        log.came_from(name, telling_values(each.was, each.needed), step)
        for name, each in arguments.items()
    )
    return {
        **facts,
        "kind": "wrong",
        "call": changed_action(action, changes),
        "arguments": {
            n: Changed(was=plain(e.was), needed=plain(e.needed)) for n, e in arguments.items()
        },
        "seen_at": log.seen_at(needed),
        "came_from": next(filter(None, origins), None),
        "never_shown": log.never_shown(needed),
    }
