"""Codex's rollouts, and the output of `codex exec --json`."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from spanmend.cases.case import Case
from spanmend.importers.harnesses.codex_agent import Agent, Entry
from spanmend.importers.harnesses.codex_events import COMMANDS
from spanmend.importers.harnesses.codex_rollouts import (
    History,
    Sessions,
    header_of,
    parent_of,
    time_of,
)
from spanmend.importers.harnesses.codex_tools import SHELLS, record_codex_calls
from spanmend.importers.harnesses.session import Session
from spanmend.importers.harnesses.toolbox import ToolRecording, fields_of, text_of
from spanmend.importers.protocol import Log, Rejected

_WRAPPERS = ("session_meta", "turn_context", "response_item", "event_msg")
_STREAM = ("thread.started", "session.created", "item.started", "item.completed")
_AT_ONCE = "its agents ran commands at the same time, and a replay runs them in the order begun"


class Codex:
    def recognises(self, document: Any) -> bool:
        if isinstance(document, dict):
            session = fields_of(document.get("session"))
            return "instructions" in session and isinstance(document.get("items"), list)
        return isinstance(document, list) and any(
            isinstance(line, dict) and _is_its_line(line) for line in document
        )

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        document = log.document
        if isinstance(document, dict):
            document = [document["session"], *document["items"]]
        parent = parent_of(header_of([*map(fields_of, document)]))
        if parent and (whole := Sessions(log.path).rollout_that_takes_in(parent)):
            problem = f"a sub-agent's rollout is no case of its own; it is part of {whole.path}"
            yield Rejected(log.where, problem, harmless=True)
        else:
            yield read_session(replace(log, document=document)).case


def read_session(log: Log, workdir: str | None = None) -> Session:
    """With no `workdir`, that is the folder in which the session began."""
    lines, sessions = [*map(fields_of, log.document)], Sessions(log.path)
    header, recording = header_of(lines), ToolRecording(workdir=workdir)
    if parent := parent_of(header):
        recording.leave_out(f"parent's rollout {parent}", "cannot be replayed")
    agent, entries = _read(recording, sessions, history := sessions.history(lines))
    _record(recording, agent, entries)
    if _overlap(entries):
        recording.warnings.append(_AT_ONCE)
    id = text_of(header.get("id")) or agent.id or log.name
    case = recording.case(id, agent.task, recording.environment())
    times = [*filter(None, map(time_of, history.lines))] or [0]
    git = fields_of(header_of(history.lines).get("git"))
    commit, branch = text_of(git.get("commit_hash")), text_of(git.get("branch"))
    return Session(
        "Codex",
        case,
        recording.copies,
        min(times),
        max(times),
        agent.speech.prompted_at,
        commit,
        branch,
    )


def _is_its_line(line: dict[str, Any]) -> bool:
    return (
        (line.get("type") in _WRAPPERS and "payload" in line)
        or line.get("type") in _STREAM
        or line.get("record_type") == "state"
        or {"id", "timestamp", "instructions"} <= line.keys()
        or fields_of(line.get("msg")).get("type") in ("task_started", *COMMANDS)
    )


def _read(
    recording: ToolRecording, sessions: Sessions, history: History
) -> tuple[Agent, list[tuple[Agent, Entry]]]:
    """Give an agent, and its calls and all its sub-agents' in the order in which they began."""
    agent = Agent()
    agent.read(history.lines)
    recording.start_in(next(iter(agent.folders), None))
    recording.warnings += [*history.warnings, *agent.warnings]
    histories = sessions.sub_agents(history) if agent.delegations or agent.sub_agents else ()
    found = {id: _read(recording, sessions, each) for id, each in histories}
    missing = [f"sub-agent's rollout {id}" for id in sorted(agent.sub_agents - found.keys())]
    missing += ["sub-agent's rollout"] * (agent.delegations - len(found) - len(missing))
    for what in (*history.lost, *missing):
        recording.leave_out(what, "cannot be replayed")
    of_sub_agents = {id for sub_agent, _ in found.values() for id in sub_agent.call_ids}
    own = [(agent, entry) for entry in agent.entries(of_sub_agents)]
    others = (entries for _, entries in found.values())
    return agent, list(heapq.merge(own, *others, key=lambda pair: pair[1].at))


def _overlap(entries: Iterable[tuple[Agent, Entry]]) -> bool:
    """Tell whether an agent began a command or a patch while another agent's was running."""
    busy_until: dict[int, float] = {}
    for agent, entry in entries:
        if entry.call.tool in (*SHELLS, "apply_patch"):
            own = busy_until.pop(id(agent), 0)
            if entry.at < max(busy_until.values(), default=0):
                return True
            busy_until[id(agent)] = max(own, entry.until)
    return False


def _record(recording: ToolRecording, main: Agent, entries: Iterable[tuple[Agent, Entry]]) -> None:
    """Words go to the next call that their speaker makes, and never to another agent's."""
    pairs, said, last = [], None, None
    for agent, entry in entries:
        said = said if agent is last else ""
        said, last = said if entry.call.said is None else entry.call.said, agent
        if entry.why:
            recording.leave_out(entry.call.tool, entry.why)
        else:
            prompt = entry.call.prompt if agent is main else None
            pairs.append((replace(entry.call, said=said, prompt=prompt), entry.result))
            said = None
    record_codex_calls(recording, pairs)
    recording.said_instead(said if last is main else "")
    recording.said_instead(main.speech.claim)
