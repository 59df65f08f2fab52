"""Trajectories in ATIF, the format that Harbor writes for every agent."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from spanmend.cases.case import Case
from spanmend.environments.shell.spec import ShellSpec
from spanmend.importers.benchmarks import harbor_trial
from spanmend.importers.documents import read_within
from spanmend.importers.harnesses.atif_messages import calls_in, words_in
from spanmend.importers.harnesses.atif_tools import record_common_calls
from spanmend.importers.harnesses.claude_tools import record_claude_calls
from spanmend.importers.harnesses.codex_tools import NO_TASK, record_codex_calls
from spanmend.importers.harnesses.keystrokes import PROMPT, KeyBatch, record_keystrokes
from spanmend.importers.harnesses.toolbox import (
    LoggedCall,
    LoggedResult,
    ToolRecording,
    fields_of,
    positive,
    text_of,
)
from spanmend.importers.protocol import Log, Part
from spanmend.importers.recording import Calls, Speech

_CONTINUATION = re.compile(r"\.cont-\d+(?=\.json|$)")
_AROUND_THE_TASK = (
    ("\nTask Description:\n", "\n\nCurrent terminal state:"),
    ("- NEW TASK DESCRIPTION ---------------------\n", "\n--------------------- END OF NEW"),
)
_HARBORS_NOTES = re.compile(
    r"(?:\A|\n\n)\[(?:stdout|stderr|exit_code|interrupted|metadata|error)\]"
)
_FOLDER_TOLD = re.compile(r"\[Current working directory: (/[^\]\n]*)")
_TERMINAL_LIMIT = 180


class _Call(Part):
    tool_call_id: str | None = None
    function_name: str
    arguments: Any = None
    extra: dict[str, Any] | None = None


class _Result(Part):
    source_call_id: str | None = None
    content: Any = None
    extra: dict[str, Any] | None = None


class _Observation(Part):
    results: list[_Result] | None = None


class _Step(Part):
    source: str
    message: Any = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    is_copied_context: bool | None = None
    extra: dict[str, Any] | None = None

    @property
    def results(self) -> list[_Result]:
        return (self.observation and self.observation.results) or []

    @property
    def screen(self) -> str:
        return "\n".join(text_of(result.content) for result in self.results)


class _Agent(Part):
    name: str = ""
    extra: dict[str, Any] | None = None


class _Trajectory(Part):
    session_id: str | None = None
    agent: _Agent = _Agent()
    steps: list[_Step]
    continued_trajectory_ref: str | None = None


class Atif:
    def recognises(self, document: Any) -> bool:
        return isinstance(document, dict) and str(document.get("schema_version")).startswith("ATIF")

    def cases(self, log: Log) -> Iterator[Case]:
        recording = ToolRecording()
        parts, is_whole = _parts(log)
        if not is_whole:
            recording.warnings.append("the run has a part in another file, which cannot be read")
        steps = [step for part in parts for step in part.steps if not step.is_copied_context]
        speech = Speech()
        environment = _record(recording, parts[0].agent, steps, speech)
        recording.said_instead(speech.claim)
        trial = harbor_trial.trial_of(log.path)
        yield recording.case(
            trial.name if trial else parts[0].session_id or _CONTINUATION.sub("", log.name),
            _task(parts[0].steps),
            environment,
            task_id=(trial and harbor_trial.task_name(trial)) or None,
            outcome=harbor_trial.outcome(trial) if trial and is_whole else None,
        )


def _parts(log: Log) -> tuple[list[_Trajectory], bool]:
    """All files of the run, from its first, and whether none is missing."""
    own = _Trajectory.model_validate(log.document)
    first = _CONTINUATION.sub("", log.path.name)
    if first != log.path.name and (start := _beside(log, first)):
        parts, is_whole = _onwards(log, start, first)
        if own in parts:
            return parts, is_whole
    parts, is_whole = _onwards(log, own, log.path.name)
    return parts, is_whole and not fields_of(own.agent.extra).get("continuation_index")


def _onwards(log: Log, first: _Trajectory, name: str) -> tuple[list[_Trajectory], bool]:
    parts, seen = [first], {name}
    # Files that were gathered in one folder may have been given a prefix, or been compressed.
    prefix, suffix = name.rpartition("trajectory")[0], ".gz" * name.endswith(".gz")
    while reference := parts[-1].continued_trajectory_ref:
        name = prefix + reference.rpartition("/")[2] + suffix
        if name in seen or not (part := _beside(log, name) or _beside(log, name[len(prefix) :])):
            return parts, False
        seen.add(name)
        parts.append(part)
    return parts, True


def _beside(log: Log, name: str) -> _Trajectory | None:
    document = read_within(log.path.parent, name)
    return _Trajectory.model_validate(document) if Atif().recognises(document) else None


def _task(steps: list[_Step]) -> str | None:
    said = [text_of(step.message) for step in steps if step.source == "user"]
    text = next((each for each in said if not NO_TASK.match(each)), said[-1] if said else "")
    for before, after in _AROUND_THE_TASK:
        if before in text and after in text:
            text = text.partition(before)[2].rpartition(after)[0]
    return text.strip() or None


def _record(
    recording: ToolRecording, agent: _Agent, steps: list[_Step], speech: Speech
) -> ShellSpec:
    name, extra = agent.name.lower().replace("_", "-"), fields_of(agent.extra)
    for folder in (extra.get("cwd"), *(fields_of(step.extra).get("cwd") for step in steps)):
        recording.start_in(folder)
    if isinstance(folders := extra.get("cwds"), list) and len(folders) == 1:
        recording.start_in(folders[0])
    turns = [(step, list(_with_words(step, name, speech))) for step in steps]
    if any(
        c.tool == "bash_command" and "keystrokes" in c.arguments
        for _, made in turns
        for _, c in made
    ):
        _record_terminal(recording, turns)
        return recording.environment("persistent")
    pairs = list(_paired(turns, is_claude="claude-code" in name))
    if not any(step.results for step in steps):
        recording.warnings.append("it holds no results, so every call is taken to have run")
        pairs = [(call, result or LoggedResult(None)) for call, result in pairs]
    if "claude-code" in name:
        record_claude_calls(recording, pairs)
    elif "codex" in name:
        record_codex_calls(recording, pairs)
    elif "gemini" in name:
        # Harbor drops the text of Gemini CLI's errors.
        record_common_calls(
            recording, [(c, r and replace(r, is_error=r.text == "")) for c, r in pairs]
        )
    else:
        record_common_calls(recording, pairs)
        if "openhands" in name or name == "swe-agent":
            _start_where_told(recording, pairs)
            return recording.environment("persistent")
        if "mini-swe" not in name:
            recording.warnings.append("each command is taken to have had a new shell")
    return recording.environment()


_Turn = tuple[_Step, list[tuple[str | None, LoggedCall]]]


def _with_words(step: _Step, agent: str, speech: Speech) -> Iterator[tuple[str | None, LoggedCall]]:
    by = "sub-agent" if fields_of(step.extra).get("is_sidechain") else None
    if step.source == "agent":
        speech.say(words_in(text_of(step.message), agent, has_calls=bool(step.tool_calls)), by)
    elif step.source == "user" and not by and not NO_TASK.match(text_of(step.message)):
        speech.prompt()
    for id, call in _calls(step, agent):
        if call.tool in ("finish", "submit"):
            speech.say(call.text("message", "final_thought", "answer") or "", by)
        yield id, replace(call, said=speech.take(by))


def _calls(step: _Step, agent: str) -> list[tuple[str | None, LoggedCall]]:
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


def _paired(
    turns: list[_Turn], *, is_claude: bool
) -> Iterator[tuple[LoggedCall, LoggedResult | None]]:
    """A result that names no call answers, in order, those of its step that no result names."""
    calls: Calls[tuple[LoggedCall, bool], LoggedResult] = Calls()
    for number, (step, made) in enumerate(turns, 1):
        calls.next_turn()
        named = {result.source_call_id for result in step.results if result.source_call_id}
        ids = [id or (number, index) for index, (id, _) in enumerate(made)]
        for id, (_, call) in zip(ids, made, strict=True):
            calls.call(id, (call, number < len(turns)))
        unnamed = [result for result in step.results if not result.source_call_id]
        waiting = [id for id in ids if id not in named]
        for result in step.results:
            if result.source_call_id:
                calls.result(result.source_call_id, _result(step, result, is_claude))
        for index, id in enumerate(waiting if unnamed else ()):
            shared = len(unnamed) < len(waiting)
            calls.result(
                id, LoggedResult(None) if shared else _result(step, unnamed[index], is_claude)
            )
    for (call, went_on), answer in calls:
        # Harbor drops a result of Claude Code's that is empty.
        yield call, answer or (LoggedResult(None) if is_claude and went_on else None)


def _result(step: _Step, result: _Result, is_claude: bool) -> LoggedResult:
    """With the agent's own record of it, where Harbor kept that."""
    text = text_of(result.content)
    extra = fields_of(step.extra)
    kept = fields_of(fields_of(extra.get("tool_call_details")).get(result.source_call_id or ""))
    kept = (extra if len(step.results) == 1 else {}) | kept | fields_of(result.extra)
    if not is_claude:
        details = fields_of(kept.get("tool_metadata", kept.get("metadata")))
        return LoggedResult(text, kept.get("is_error") is True, details)
    kept = fields_of(kept.get("tool_result_metadata", kept.get("metadata")))
    if raw := fields_of(kept.get("raw_tool_result")):
        details = fields_of(kept.get("tool_use_result"))
        return LoggedResult(text_of(raw.get("content")), raw.get("is_error") is True, details)
    failed = text.endswith("[error] tool reported failure") or text.startswith("Exit code ")
    details = fields_of(text.rpartition("[metadata] ")[2]) if "[metadata] " in text else {}
    return LoggedResult(_HARBORS_NOTES.split(text, maxsplit=1)[0], failed, details)


def _start_where_told(
    recording: ToolRecording, pairs: list[tuple[LoggedCall, LoggedResult | None]]
) -> None:
    """OpenHands names the folder after each command, so it is the first one until a `cd`."""
    for call, result in pairs:
        if re.search(r"\b(?:cd|pushd)\b", call.text("command") or ""):
            return
        if result and (told := _FOLDER_TOLD.search(result.text or "")):
            recording.start_in(told[1])


def _record_terminal(recording: ToolRecording, turns: list[_Turn]) -> None:
    batches = []
    waited = 0.0
    recording.login, recording.longest_limit = True, _TERMINAL_LIMIT
    for step, calls in turns:
        shown = step.screen if step.source == "agent" else text_of(step.message)
        if prompt := PROMPT.search(shown):
            recording.start_in(
                prompt[1].replace("~", "/root") if "root@" in prompt[0] else prompt[1]
            )
        keys = []
        for _, call in calls:
            if shown.startswith("Previous response had parsing errors"):
                recording.leave_out(call.tool, "did not run")
            elif (typed := call.text("keystrokes")) is None:
                recording.other_tool(call.tool)
            else:
                keys.append(typed)
                waited = positive(call.arguments.get("duration")) + (0 if typed.strip() else waited)
                recording.longest_limit = max(recording.longest_limit, waited)
        batches.append(KeyBatch(keys, step.screen, calls[0][1].said if calls else None))
    record_keystrokes(recording, batches)
