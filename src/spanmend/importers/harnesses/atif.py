"""Trajectories in ATIF, the format that Harbor writes for every agent."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from spanmend.cases.case import Case
from spanmend.environments.shell.spec import ShellSpec
from spanmend.importers.harnesses import swe_agent
from spanmend.importers.harnesses.atif_calls import AtifTurn, answered_calls, turns_of
from spanmend.importers.harnesses.atif_messages import task_in
from spanmend.importers.harnesses.atif_subagents import SubAgents
from spanmend.importers.harnesses.atif_tools import NEW_SHELLS, record_common_calls
from spanmend.importers.harnesses.atif_trajectory import (
    CONTINUATION,
    AtifStep,
    AtifTrajectory,
    is_atif,
    whole_run,
)
from spanmend.importers.harnesses.claude_tools import record_claude_calls
from spanmend.importers.harnesses.codex_scripts import with_scripts_commands
from spanmend.importers.harnesses.codex_tools import NO_TASK, record_codex_calls
from spanmend.importers.harnesses.cursor_tools import record_cursor_calls
from spanmend.importers.harnesses.keystrokes import PROMPT, KeyBatch, record_keystrokes
from spanmend.importers.harnesses.openhands_calls import history_of
from spanmend.importers.harnesses.openhands_steps import OpenHandsTerminal
from spanmend.importers.harnesses.swe_agent_calls import turns_in_atif
from spanmend.importers.harnesses.toolbox import (
    LoggedCall,
    LoggedResult,
    Pairs,
    ToolRecording,
    fields_of,
    positive,
    text_of,
)
from spanmend.importers.protocol import Log
from spanmend.importers.recording import Speech

_TERMINAL_LIMIT = 180


class Atif:
    def recognises(self, document: Any) -> bool:
        return is_atif(document)

    def cases(self, log: Log) -> Iterator[Case]:
        recording = ToolRecording()
        run, is_whole = whole_run(log)
        if not is_whole:
            recording.warnings.append("the run has a part in another file, which cannot be read")
            recording.leave_out("part in another file", "cannot be replayed")
        environment = _record(recording, run, log)
        name = run.session_id or CONTINUATION.sub("", log.name)
        yield recording.case(name, _task(run.steps), environment)


def _task(steps: list[AtifStep]) -> str | None:
    said = [text_of(step.message) for step in steps if step.source == "user"]
    last = said[-1] if said else ""
    return task_in(next((each for each in said if not NO_TASK.match(each)), last))


def _record(recording: ToolRecording, run: AtifTrajectory, log: Log) -> ShellSpec:
    name, extra = run.agent.name.lower().replace("_", "-"), fields_of(run.agent.extra)
    steps, speech = run.own_steps, Speech()
    for folder in (extra.get("cwd"), *(fields_of(step.extra).get("cwd") for step in steps)):
        recording.start_in(folder)
    if isinstance(folders := extra.get("cwds"), list) and len(folders) == 1:
        recording.start_in(folders[0])
    turns, sub_agents = turns_of(steps, name, speech), SubAgents(log, recording, name)
    if any(
        c.tool == "bash_command" and "keystrokes" in c.arguments
        for _, made in turns
        for _, c in made
    ):
        for each in sub_agents.among(run, []):  # they had no part in this terminal
            recording.other_tool(each.call.tool)
        _record_terminal(recording, turns)
        recording.said_instead(speech.claim)
        return recording.environment("persistent")
    own = answered_calls(recording, turns, name)
    calls, claim = sub_agents.among(run, own), speech.claim
    pairs = [(each.call, each.result) for each in calls]
    if calls != own:
        pairs = [_beside_sub_agents(call, result) for call, result in pairs]
        claim = claim or ""
    environment = _record_calls(recording, name, pairs)
    recording.said_instead(claim)
    return environment


def _beside_sub_agents(
    call: LoggedCall, result: LoggedResult | None
) -> tuple[LoggedCall, LoggedResult | None]:
    """One agent's words must not stand for another's step. And a call that starts a sub-agent is
    still among the calls only if the log does not tell what that sub-agent did."""
    untold = result and replace(result, details=result.details | {"is_told": False})
    return replace(call, said=call.said or ""), untold


def _record_calls(recording: ToolRecording, name: str, pairs: Pairs) -> ShellSpec:
    if "openhands" in name:
        spec = OpenHandsTerminal.of(history_of("", pairs), recording).environment
        return spec.model_copy(update={"workdir": recording.workdir or spec.workdir})
    if name == "swe-agent":
        spec = swe_agent.record_turns(recording, list(turns_in_atif(pairs)))
        return spec.model_copy(update={"workdir": recording.workdir})
    if "cursor" in name:
        record_cursor_calls(recording, pairs)
        return recording.environment("persistent")
    if "claude-code" in name:
        record_claude_calls(recording, pairs)
    elif "codex" in name:
        record_codex_calls(recording, with_scripts_commands(pairs))
    elif "gemini" in name:
        record_common_calls(recording, pairs, empty_means_failed=True)
    else:
        record_common_calls(recording, pairs)
        if "mini-swe" not in name:
            recording.warnings.append(NEW_SHELLS)
    return recording.environment()


def _record_terminal(recording: ToolRecording, turns: list[AtifTurn]) -> None:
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
