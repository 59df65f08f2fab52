"""Plain OpenAI chat messages with tool calls, as most sets of trajectories are published."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from pydantic import AliasChoices, AliasPath, Field

from spanmend.cases.case import Case
from spanmend.environments.own_tools.spec import HOW_TO_RUN_THEM
from spanmend.environments.shell.spec import ShellSpec
from spanmend.errors import InputError
from spanmend.importers.benchmarks import swebench_runs
from spanmend.importers.benchmarks.toolsandbox import ToolSandboxLog
from spanmend.importers.harnesses import swe_agent
from spanmend.importers.harnesses.atif_messages import task_in
from spanmend.importers.harnesses.atif_tools import NEW_SHELLS, record_common_calls
from spanmend.importers.harnesses.chat import LOST_CALL, Row, unpacked
from spanmend.importers.harnesses.chat_calls import (
    CHAT_MESSAGES,
    Chat,
    ChatMessage,
    holds_a_call,
    read_chat,
)
from spanmend.importers.harnesses.mini_swe_agent import MiniSweAgent
from spanmend.importers.harnesses.openhands import OpenHands, environment_of
from spanmend.importers.harnesses.openhands_calls import history_of
from spanmend.importers.harnesses.openhands_steps import OpenHandsTerminal
from spanmend.importers.harnesses.swe_agent_calls import action_in, turns_in_messages
from spanmend.importers.harnesses.toolbox import ToolRecording, fields_of, is_harmless
from spanmend.importers.protocol import Log, Rejected
from spanmend.importers.recording import NoSteps, or_rejected, whole_text

# Their logs hold such messages too, and more.
HARNESSES = (MiniSweAgent(), OpenHands(), swe_agent.SweAgent(), ToolSandboxLog())
_COLUMNS = ("messages", "trajectory")
_OPENHANDS = re.compile(r"^\[(?:Command finished|The command completed) with exit code ", re.M)
_SWE_AGENT = re.compile(r"OBSERVATION:\n|Observation: |Your command ran successfully and did not")
_SWE_AGENT_PROMPT = re.compile(r"^\(Current directory: .*\)\nbash-\$\s*\Z", re.MULTILINE)


class _Run(Row):
    instance_id: str | int | None = None
    id: str | int | None = Field(None, validation_alias=AliasChoices("traj_id", "id"))
    model: Any = Field(None, validation_alias=AliasChoices("model", "model_name"))
    resolved: Any = Field(None, validation_alias=AliasChoices("resolved", "target"))
    # Not `patch`: some sets keep the task's solution there, and SWE-smith another row's patch.
    diff: str | None = Field(
        None,
        validation_alias=AliasChoices(
            "model_patch", "generated_patch", AliasPath("test_result", "git_patch")
        ),
    )


class OpenAiMessages:
    def recognises(self, document: Any) -> bool:
        run = rows_of(document)[0]
        messages = raw_messages(run)
        is_named = bool(messages and isinstance(run, dict) and run.get("instance_id"))
        return (is_named or any(map(holds_a_call, messages))) and not any(
            other.recognises(document) for other in HARNESSES
        )

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        if (rows := rows_of(log.document))[0] is log.document:
            yield _case(log, log.document)
            return
        for number, row in enumerate(rows, 1):
            yield or_rejected(f"{log.where}, run {number}", partial(_case, log, row))


def messages_of(run: Any) -> list[ChatMessage]:
    """Gives those of a row or a bare list, with the reply if it is the log of one request.

    Raises InputError or ValidationError.
    """
    if not (messages := raw_messages(run)):
        raise InputError(f"it has no list of chat messages as {' or '.join(_COLUMNS)}")
    match run:
        case {"response": {"choices": [{"message": dict(reply)}, *_]}}:
            messages = [*messages, reply]
    return CHAT_MESSAGES.validate_python(messages)


def rows_of(document: Any) -> list[Any]:
    has_rows = isinstance(document, list) and document and raw_messages(document[0])
    return document if has_rows else [document]


def raw_messages(run: Any) -> list[Any]:
    """Give a run's messages before they are validated, or none if it is no such run."""
    for value in map(unpacked, map(run.get, _COLUMNS)) if isinstance(run, dict) else [run]:
        match value:
            case [{"role": str()}, *_] if all(isinstance(each, dict) for each in value):
                return list(value)
    return []


def _case(log: Log, row: Any) -> Case:
    messages, run = messages_of(row), _Run.model_validate(fields_of(row))
    instance = None if run.instance_id is None else whole_text(str(run.instance_id))
    recording = ToolRecording()
    chat = read_chat(messages)
    if _SWE_AGENT_PROMPT.search(chat.prompt or ""):
        chat = read_chat(messages, action_in)
    task, environment = _record(recording, chat, messages, instance)
    recording.said_instead(chat.claim)
    for _ in range(chat.lost_calls):
        recording.leave_out(LOST_CALL, "cannot be replayed")
    if (
        chat.pairs
        and not recording.steps
        and not all(is_harmless(call.tool) for call, _ in chat.pairs)
    ):
        raise NoSteps(
            f"it holds no steps of a coding agent. To run its tool calls, {HOW_TO_RUN_THEM}"
        )
    verdict = str(run.resolved).lower().removesuffix(".0")
    return recording.case(
        instance or str(run.id or log.name),
        task,
        environment,
        task_id=instance,
        model=whole_text(run.model) if run.model and isinstance(run.model, str) else None,
        outcome={"true": "passed", "1": "passed", "false": "failed", "0": "failed"}.get(verdict),
        patch=swebench_runs.git_diff(run.diff),
    )


def _record(
    recording: ToolRecording, chat: Chat, messages: list[ChatMessage], instance: str | None
) -> tuple[str | None, ShellSpec]:
    """Gives the task and the environment. No row names its harness, so its wording must tell."""
    prompt, task = chat.prompt or "", task_in(chat.prompt or "")
    shown = [result.text or "" for _, result in chat.pairs if result]
    if messages[0].content.startswith("You are OpenHands") or any(
        _OPENHANDS.search(text[-400:]) for text in shown
    ):
        session = OpenHandsTerminal.of(history_of(task, chat.pairs), recording)
        return task, environment_of(session, instance, task)
    if _SWE_AGENT_PROMPT.search(prompt) or (
        any(map(_SWE_AGENT.match, shown))
        and any(call.tool in ("bash", "submit") for call, _ in chat.pairs)
    ):
        turns = list(turns_in_messages(chat.pairs))
        return swe_agent.task_in(prompt), swe_agent.record_turns(recording, turns, prompt, instance)
    record_common_calls(recording, chat.pairs)
    recording.warnings.append(NEW_SHELLS)
    return task, recording.environment()
