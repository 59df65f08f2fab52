"""The events of a case's record, made from its files."""

import hashlib
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from spanmend.base import digest_of
from spanmend.cases.actions import Actions, Observation, keys_of
from spanmend.cases.case import Case
from spanmend.files import file_digest
from spanmend.records import trace
from spanmend.records.case_folder import CaseFolder
from spanmend.records.result import Result


class EventDraft(NamedTuple):
    type: str
    payload: dict[str, Any]
    actor: str = "system"


def case_events(folder: CaseFolder, result: Result) -> Iterator[EventDraft]:
    case = folder.stored_case()
    yield EventDraft("case.opened", {"id": case.id, "sha256": file_digest(folder.case_file)})
    environment = case.environment.model_dump(mode="json")
    yield EventDraft(
        "state.started", {"kind": case.environment.kind, "sha256": digest_of(environment)}
    )
    with folder.requests_file.open("rb") as requests:
        for number, line in enumerate(requests, 1):
            yield EventDraft("model.requested", {"request": number, "sha256": _sha256(line)})
    last_check = {}
    for draft in _trace_events(folder, case):
        if draft.type == "check.recorded":
            last_check = {"check": draft.payload["check"]}
        yield draft
    for path in folder.trail.files():
        yield EventDraft(
            "attempt.recorded", {"attempt": int(path.stem), "sha256": file_digest(path)}
        )
    yield _outcome(result, last_check)


def _outcome(result: Result, last_check: dict[str, int]) -> EventDraft:
    """The last check is the confirmation's, and for an agent it is the one on its end state."""
    is_mended = result.ended == "explained" and result.explanation and result.explanation.complete
    if result.ended == "repaired" or is_mended:
        return EventDraft("outcome.recorded", {"result": "success", **last_check})
    if result.agent and result.agent.claimed and result.ended in ("succeeded", "failed"):
        return EventDraft("outcome.recorded", {"result": "success", **last_check}, "agent")
    return EventDraft("outcome.recorded", {"result": result.ended})


def _trace_events(folder: CaseFolder, case: Case) -> Iterator[EventDraft]:
    calls, checks = count(1), count(1)
    offered: dict[int, str] = {}
    for entry in trace.read_trace(folder.trace_file):
        match entry:
            case trace.Offered():
                offered[entry.replacement] = _actions_digest(entry.actions)
            case trace.Replayed():
                action = _actions_digest(case.actions[entry.step - 1 : entry.step])
                began = {"step": entry.step, "sha256": action}
                yield from _dispatch(next(calls), began, _observed(entry.seen), "agent")
            case trace.Attempted(attempt=attempt):
                began = {"attempt": entry.number, "start": attempt.start, "length": attempt.length}
                began["sha256"] = offered[entry.replacement]
                yield from _dispatch(next(calls), began, {"passed": attempt.passed}, "system")
            case trace.Checked(verdict=verdict):
                payload = {
                    "check": next(checks),
                    "passed": verdict.passed,
                    "stage": entry.stage,
                    "command": case.check.command if case.check else case.environment.kind,
                    "exit_code": verdict.exit_code,
                    "output_sha256": verdict.output_sha256 or _sha256(verdict.output.encode()),
                    "state_sha256": verdict.state,
                }
                yield EventDraft("check.recorded", payload)


def _dispatch(
    call: int, began: dict[str, Any], ended: dict[str, Any], actor: str
) -> list[EventDraft]:
    return [
        EventDraft("dispatch.start", {"call": call, **began}, actor),
        EventDraft("dispatch.end", {"call": call, **ended}, actor),
    ]


def _observed(seen: Observation) -> dict[str, Any]:
    output = seen.clipped.sha256 if seen.clipped else _sha256(seen.output.encode())
    return {"exit_code": seen.exit_code, "output_sha256": output}


def _actions_digest(actions: Actions) -> str:
    return digest_of([*keys_of(actions)])


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
