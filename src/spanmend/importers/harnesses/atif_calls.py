"""The calls in ATIF's steps, each with its result."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from spanmend.importers.harnesses.atif_messages import calls_in, words_in
from spanmend.importers.harnesses.atif_trajectory import AtifResult, AtifStep
from spanmend.importers.harnesses.chat import LOST_CALL
from spanmend.importers.harnesses.chat_calls import words_before
from spanmend.importers.harnesses.codex_tools import NO_TASK
from spanmend.importers.harnesses.toolbox import LoggedCall, LoggedResult, fields_of, text_of
from spanmend.importers.recording import Calls, Recording, Speech

_HARBORS_NOTES = re.compile(
    r"(?:\A|\n\n)\[(?:stdout|stderr|exit_code|interrupted|metadata|error)\]"
)
_REFUSALS = ("rejected", "denied", "declined")
_FAILURES = ("error", "failed", "failure", "cancelled", *_REFUSALS)
_TERMINAL_ARGUMENTS = {"command", "is_input", "timeout", "reset", "security_risk", "summary"}

AtifTurn = tuple[AtifStep, list[tuple[str | None, LoggedCall]]]
"""A step, with its calls and their ids."""


@dataclass(frozen=True)
class AtifCall:
    step: AtifStep
    id: str | None
    call: LoggedCall
    result: LoggedResult | None


def turns_of(steps: list[AtifStep], agent: str, speech: Speech) -> list[AtifTurn]:
    return [(step, list(_with_words(step, agent, speech))) for step in steps]


def answered_calls(recording: Recording, turns: list[AtifTurn], agent: str) -> list[AtifCall]:
    """Gives each call with its result, also where Harbor is known to have dropped that."""
    has_results = agent == "swe-agent" or any(step.results for step, _ in turns)
    calls = list(_paired(turns, agent))
    if calls and not has_results:
        recording.warnings.append("it holds no results, so every call is taken to have run")
    for _ in _lost_calls(turns, agent):
        recording.leave_out(LOST_CALL, "cannot be replayed")
    for at, each in enumerate(calls):
        if each.result:
            continue
        # Harbor drops a result of Claude Code's that is empty.
        was_empty = "claude-code" in agent and each.step is not turns[-1][0]
        if was_empty or not has_results:
            calls[at] = replace(each, result=LoggedResult(None))
        elif agent == "openhands-sdk" and each is not calls[-1] and _is_a_command(each.call):
            recording.warnings.append(
                "of commands that were sent together Harbor keeps only the last result, "
                "so the others are taken to have run"
            )
            calls[at] = replace(each, result=LoggedResult(None))
    return calls


def _lost_calls(turns: list[AtifTurn], agent: str) -> Iterator[AtifResult]:
    """Gives the results that answer no call. An agent whose calls are read from its text is also
    answered when a reply holds none."""
    ids = {id for _, made in turns for id, _ in made}
    in_text = any(name in agent for name in ("terminus", "swe", "openhands"))
    for step, made in turns:
        for result in step.results if step.source == "agent" and not made else ():
            is_answer = result.source_call_id and result.source_call_id in ids
            if not (in_text or is_answer or result.subagent_trajectory_ref):
                yield result


def _is_a_command(call: LoggedCall) -> bool:
    """A call that OpenHands refuses for its arguments has no result either."""
    is_valid = call.text("command") and call.arguments.keys() <= _TERMINAL_ARGUMENTS
    return call.tool in ("terminal", "execute_bash") and bool(is_valid)


def _with_words(
    step: AtifStep, agent: str, speech: Speech
) -> Iterator[tuple[str | None, LoggedCall]]:
    by = "sub-agent" if fields_of(step.extra).get("is_sidechain") else None
    if step.source == "agent":
        # SWE-agent's message holds its action too, and Harbor files its thought as reasoning.
        text = text_of(step.reasoning_content if agent == "swe-agent" else step.message)
        speech.say(words_in(text, agent, has_calls=bool(step.tool_calls)), by)
    elif step.source == "user" and not by and not NO_TASK.match(text_of(step.message)):
        speech.prompt()
    for id, call in _calls(step, agent):
        yield id, replace(call, said=words_before(call, speech, by))


def _calls(step: AtifStep, agent: str) -> list[tuple[str | None, LoggedCall]]:
    if step.source != "agent":
        return []
    if not step.tool_calls:
        return [(None, call) for call in calls_in(text_of(step.message), agent)]
    extra = fields_of(step.extra)
    calls: list[tuple[str | None, LoggedCall]] = []
    for each in step.tool_calls:
        # The step's folder is from before its first call.
        folder = None if calls else text_of(extra.get("cwd")) or None
        call = LoggedCall(
            each.function_name, fields_of(each.arguments), folder, bool(extra.get("is_sidechain"))
        )
        calls.append((each.tool_call_id or None, call))
    return calls


def _paired(turns: list[AtifTurn], agent: str) -> Iterator[AtifCall]:
    """A result that names no call answers, in order, those of its step that no result names."""
    calls: Calls[AtifCall, LoggedResult] = Calls()
    for number, (step, made) in enumerate(turns, 1):
        calls.next_turn()
        named = {result.source_call_id for result in step.results if result.source_call_id}
        ids = [id or (number, index) for index, (id, _) in enumerate(made)]
        for id, (own, call) in zip(ids, made, strict=True):
            calls.call(id, AtifCall(step, own, call, None))
        unnamed = [result for result in step.results if not result.source_call_id]
        waiting = [id for id in ids if id not in named]
        for result in step.results:
            if result.source_call_id:
                calls.result(result.source_call_id, _result(step, result, agent))
        for index, id in enumerate(waiting if unnamed else ()):
            shared = len(unnamed) < len(waiting)
            calls.result(id, LoggedResult(None) if shared else _result(step, unnamed[index], agent))
    return (replace(call, result=answer) for call, answer in calls)


def _result(step: AtifStep, result: AtifResult, agent: str) -> LoggedResult:
    """With the agent's own record of it, where Harbor kept that."""
    text = text_of(result.content)
    extra = fields_of(step.extra)
    kept = fields_of(fields_of(extra.get("tool_call_details")).get(result.source_call_id or ""))
    kept = (extra if len(step.results) == 1 else {}) | kept | fields_of(result.extra)
    if "claude-code" not in agent:
        details = fields_of(kept.get("tool_metadata", kept.get("metadata")))
        status, error = kept.get("status"), kept.get("error")
        # A command that fails is no error to opencode. Other agents flag that too.
        if status in _REFUSALS or (error and "opencode" in agent):
            details = details | {"denied": True}
        failed = kept.get("is_error") is True or bool(error) or status in _FAILURES
        return LoggedResult(text or text_of(error), failed, details)
    kept = fields_of(kept.get("tool_result_metadata", kept.get("metadata")))
    if raw := fields_of(kept.get("raw_tool_result")):
        details = fields_of(kept.get("tool_use_result"))
        return LoggedResult(text_of(raw.get("content")), raw.get("is_error") is True, details)
    failed = text.endswith("[error] tool reported failure") or text.startswith("Exit code ")
    details = fields_of(text.rpartition("[metadata] ")[2]) if "[metadata] " in text else {}
    return LoggedResult(_HARBORS_NOTES.split(text, maxsplit=1)[0], failed, details)
