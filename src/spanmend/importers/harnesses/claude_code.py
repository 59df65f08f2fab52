"""Claude Code's session logs, and its output in the format stream-json."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field

from spanmend.cases.case import Case
from spanmend.importers.documents import read_documents
from spanmend.importers.harnesses.claude_tools import record_claude_calls
from spanmend.importers.harnesses.toolbox import (
    LoggedCall,
    LoggedResult,
    ToolRecording,
    fields_of,
    text_of,
)
from spanmend.importers.protocol import Log, Part, Rejected
from spanmend.importers.recording import Calls, Speech, or_rejected

_MARKS = {
    "user": {"parentUuid", "sessionId", "parent_tool_use_id"},
    "assistant": {"parentUuid", "sessionId", "parent_tool_use_id"},
    "system": {"claude_code_version", "mcp_servers"},
    "summary": {"leafUuid"},
    "file-history-snapshot": {"messageId"},
}
_NO_TASK = re.compile(
    r"\s*(?:<(?:command-|local-command-|bash-|system-reminder|ide_)|Caveat: |\[Request interrupted)"
)


class _Block(Part):
    type: str
    id: str | None = Field(None, validation_alias=AliasChoices("id", "tool_use_id"))
    name: str = ""
    input: Any = None
    text: str | None = None
    content: Any = None
    is_error: bool | None = None


class _Message(Part):
    id: str | None = None
    content: str | list[_Block] | None = None
    model: Any = None


class _Event(Part):
    type: str
    uuid: str | None = None
    session: str | None = Field(None, validation_alias=AliasChoices("sessionId", "session_id"))
    agent: str | None = Field(None, alias="agentId")
    cwd: str | None = None
    message: _Message = _Message()
    delegated: str | bool | None = Field(
        None, validation_alias=AliasChoices("isSidechain", "parent_tool_use_id")
    )
    is_meta: bool | None = Field(None, alias="isMeta")
    details: Any = Field(None, validation_alias=AliasChoices("toolUseResult", "tool_use_result"))
    denial: Any = Field(None, alias="toolDenialKind")

    @property
    def speaker(self) -> str | bool | None:
        """Names the sub-agent, or is None for the main agent."""
        return (self.agent or self.delegated) if self.delegated else None

    @property
    def blocks(self) -> list[_Block]:
        content = self.message.content or []
        return [_Block(type="text", text=content)] if isinstance(content, str) else content


class ClaudeCode:
    def recognises(self, document: Any) -> bool:
        return isinstance(document, list) and any(
            isinstance(line, dict)
            and _MARKS.get(str(line.get("type")), set()) & line.keys()
            and "parts" not in fields_of(line.get("message"))
            for line in document
        )

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        # Streams may be joined in one file. A session log is one run, whose id changes on resuming.
        runs: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        run = ""
        for line in map(fields_of, log.document):
            if line.get("subtype") == "init":
                run = str(line.get("session_id"))
            runs[run].append(line)
        if len(runs) > 1:
            runs.pop("", None)
        for run, lines in runs.items():
            where = f"{log.where}, session {run}" if len(runs) > 1 else log.where
            yield or_rejected(where, partial(_case, log, lines))


def _case(log: Log, lines: list[dict[str, Any]]) -> Case:
    recording = ToolRecording()
    own = list(_events(lines))
    denied = {
        str(fields_of(denial).get("tool_use_id"))
        for line in lines
        if isinstance(denials := line.get("permission_denials"), list)
        for denial in denials
    }
    calls: Calls[LoggedCall, LoggedResult] = Calls()
    seen: set[tuple[str, str | None]] = set()
    speech = Speech()
    task = turn = placed = None
    for event in _with_sub_agents(own, log.path, recording):
        recording.start_in(event.cwd)
        if event.type == "assistant" and (event.message.id or event.uuid) != turn:
            turn = event.message.id or event.uuid
            calls.next_turn()
        # A resumed session writes earlier lines again.
        blocks = [block for block in event.blocks if (event.uuid, block.id) not in seen]
        seen.update((event.uuid, block.id) for block in blocks if event.uuid)
        for block in blocks:
            if block.type == "tool_use":
                # All calls of a turn are logged with the folder from before the first one ran.
                folder = event.cwd if not turn or placed != (turn, event.cwd) else None
                placed = turn, event.cwd
                call = LoggedCall(block.name, fields_of(block.input), folder, bool(event.delegated))
                calls.call(block.id, replace(call, said=speech.take(event.speaker)))
            elif block.type == "tool_result":
                details = event.details if isinstance(event.details, dict) else {}
                if block.is_error and (event.denial or block.id in denied):
                    details = {"denied": True}
                calls.result(
                    block.id, LoggedResult(text_of(block.content), bool(block.is_error), details)
                )
            elif event.type == "assistant" and block.type == "text":
                # Claude Code writes its own notices, such as API errors, as the assistant's.
                if event.message.model != "<synthetic>":
                    speech.say(block.text or "", event.speaker)
            elif event.type == "user" and block.text and not event.is_meta:
                if block.text.startswith("<bash-input>"):
                    recording.leave_out("user's command", "cannot be replayed")
                elif not _NO_TASK.match(block.text) and not isinstance(event.delegated, str):
                    task = task or block.text
                    if not event.delegated:
                        speech.prompt()
    record_claude_calls(recording, calls)
    recording.said_instead(speech.claim)
    name = next((event.session for event in own if event.session), log.name)
    if own and own[0].agent:
        name = f"{name}-{own[0].agent}"
    return recording.case(name, task, recording.environment())


def _events(lines: Iterable[dict[str, Any]]) -> Iterator[_Event]:
    for line in lines:
        if line.get("type") in ("user", "assistant") or line.get("subtype") == "init":
            yield _Event.model_validate(line)


def _with_sub_agents(
    events: list[_Event], path: Path, recording: ToolRecording
) -> Iterator[_Event]:
    """Newer versions give each sub-agent a file, whose events belong before its report."""
    in_stream = any(isinstance(event.delegated, str) for event in events)
    known = {event.agent for event in events}
    for event in events:
        agent = fields_of(event.details).get("agentId")
        if isinstance(agent, str) and agent not in known and not in_stream:
            known.add(agent)
            if file := _sub_agent_file(path, agent):
                yield from _events(_sub_agent_lines(file, recording))
            else:
                recording.warnings.append(f"the log of sub-agent {agent} is missing")
        yield event


def _sub_agent_lines(file: Path, recording: ToolRecording) -> Iterator[dict[str, Any]]:
    for read in read_documents(file):
        if isinstance(read, Rejected):
            recording.warnings.append(f"a sub-agent's steps are lost: {file.name}: {read.problem}")
        else:
            yield fields_of(read.value)


def _sub_agent_file(path: Path, agent: str) -> Path | None:
    if re.fullmatch(r"[\w-]{1,100}", agent, re.ASCII):
        for folder in (path.parent / path.name.split(".")[0] / "subagents", path.parent):
            file = folder / f"agent-{agent}.jsonl"
            if file.is_file() and file.resolve().is_relative_to(path.parent.resolve()):
                return file
    return None
