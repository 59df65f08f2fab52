"""Claude Code's session logs, and its output in the format stream-json."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from spanmend.cases.case import Case
from spanmend.importers.harnesses.chat import LOST_CALL, seconds_of
from spanmend.importers.harnesses.claude_events import (
    Block,
    Event,
    Speaker,
    SubAgents,
    belongs_to_a_session,
    events_in,
)
from spanmend.importers.harnesses.claude_rewinds import Pair, undoing
from spanmend.importers.harnesses.claude_tools import record_claude_calls
from spanmend.importers.harnesses.session import Session
from spanmend.importers.harnesses.toolbox import (
    LoggedCall,
    LoggedResult,
    ToolRecording,
    fields_of,
    positive,
    text_of,
)
from spanmend.importers.protocol import Log, Rejected
from spanmend.importers.recording import Calls, Speech, or_rejected

_MARKS = {
    "user": {"parentUuid", "sessionId", "parent_tool_use_id"},
    "assistant": {"parentUuid", "sessionId", "parent_tool_use_id"},
    "system": {"claude_code_version", "mcp_servers"},
    "summary": {"leafUuid"},
    "file-history-snapshot": {"messageId"},
}
_NO_MODEL = "<synthetic>"
"""Claude Code writes its own notices, such as API errors, as messages of this model."""
_NOTICE = re.compile(r"(?s)\s*<task-notification>\s*<task-id>(\w+)<.*tool_uses(?:>|: )(\d{1,9})")
_NO_TASK = re.compile(
    r"\s*(?:<(?:command-|local-command-|bash-|system-reminder|ide_|task-notification)|Caveat: "
    r"|\[Request interrupted)"
)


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
            first = next(events_in(lines), None)
            if not log.named and first and belongs_to_a_session(log.path, first):
                continue
            case = or_rejected(where, partial(_case, log, lines))
            # A project's folder also holds sessions in which the agent only talked.
            if isinstance(case, Rejected) and case.has_no_steps and not log.named:
                case = replace(case, harmless=True)
            yield case


def _case(log: Log, lines: list[dict[str, Any]]) -> Case:
    return read_session(replace(log, document=lines)).case


def read_session(log: Log, workdir: str | None = None) -> Session:
    """With no `workdir`, that is the folder in which the session began."""
    lines = [*map(fields_of, log.document)]
    own = [*events_in(lines)]
    denied = {
        str(fields_of(denial).get("tool_use_id"))
        for line in lines
        if isinstance(denials := line.get("permission_denials"), list)
        for denial in denials
    }
    recording = ToolRecording(workdir=workdir)
    sub_agents = SubAgents(log.path, recording)
    session = _Session(recording, denied, sub_agents.with_files)
    for index, event in enumerate(sub_agents.among(own)):
        session.read(index, event)
    record_claude_calls(recording, session.pairs())
    recording.said_instead(session.speech.claim)
    name = next((event.session for event in own if event.session), log.name)
    if own and own[0].agent:
        name = f"{name}-{own[0].agent}"
    models = Counter(text_of(each.message.model) for each in own if each.speaker == own[0].speaker)
    model = next((each for each, _ in models.most_common() if each not in ("", _NO_MODEL)), None)
    case = recording.case(name, session.task, recording.environment(), model=model)
    began, ended = min(session.times.values(), default=0), max(session.times.values(), default=0)
    branch = text_of(own[0].branch)
    return Session(
        "Claude Code",
        case,
        recording.copies,
        began,
        ended,
        session.speech.prompted_at,
        branch=branch,
    )


_Calls = Calls[tuple[int, str | None, LoggedCall], tuple[int, LoggedResult]]
"""Each comes with the index of its event, and a call also with its id."""


@dataclass
class _Session:
    recording: ToolRecording
    denied: set[str]
    with_files: set[str]
    """The sub-agents whose own logs were read."""
    task: str | None = None
    speech: Speech = field(default_factory=Speech)
    times: dict[int, float] = field(default_factory=dict)
    """By the index of each event."""
    _calls: dict[Speaker, _Calls] = field(default_factory=lambda: defaultdict(Calls))
    _counts: Counter[Speaker] = field(default_factory=Counter)
    _reported: Counter[Speaker] = field(default_factory=Counter)
    """How many calls each sub-agent says that it made."""
    _started: dict[str | None, Speaker] = field(default_factory=dict)
    """By the id of a call, the sub-agent that it started."""
    _seen: dict[tuple[str | None, ...], Speaker] = field(default_factory=dict)
    _turns: dict[Speaker, str | None] = field(default_factory=dict)
    _placed: tuple[str | None, str | None] | None = None
    _prompts: dict[str | None, int] = field(default_factory=dict)
    _rewinds: list[tuple[int, int]] = field(default_factory=list)

    def read(self, index: int, event: Event) -> None:
        speaker, turn = event.speaker, event.message.id or event.uuid
        self.recording.start_in(event.cwd)
        if time := seconds_of(event.timestamp):
            self.times[index] = time
        if event.started_by:
            self._started[event.started_by] = speaker
        if event.type == "assistant" and turn != self._turns.get(speaker):
            self._turns[speaker] = turn
            self._calls[speaker].next_turn()
        for block in self._new_blocks(event):
            if block.type == "tool_use":
                self._call(index, event, block)
            elif block.type == "tool_result":
                details = event.details if isinstance(event.details, dict) else {}
                if block.is_error and (event.denial or block.id in self.denied):
                    details = {"denied": True}
                if agent := text_of(details.get("agentId")):
                    self._reported[agent] += int(
                        min(positive(details.get("totalToolUseCount")), 1e9)
                    )
                result = LoggedResult(text_of(block.content), bool(block.is_error), details)
                self._calls[speaker].result(block.id, (index, result))
            elif event.type == "assistant" and block.type == "text":
                if event.message.model != _NO_MODEL:
                    self.speech.say(block.text or "", speaker)
            elif event.type == "user" and block.text and not event.is_meta:
                self._hear(index, event, block.text)

    def pairs(self) -> list[Pair]:
        """A call took effect when its result came, which orders those of different agents."""
        threads = (
            [
                (answer[0] if answer else index, call, answer and self._told(id, answer[1]))
                for (index, id, call), answer in calls
            ]
            for calls in self._calls.values()
        )
        made = {id for calls in self._calls.values() for (_, id, _), _ in calls}
        for _ in {id for calls in self._calls.values() for id in calls.without_calls()} - made:
            self.recording.leave_out(LOST_CALL, "cannot be replayed")
        timed = [*heapq.merge(*threads, key=lambda each: each[0])]
        for first, second in self._rewinds:
            at = sum(index < second for index, *_ in timed)
            abandoned = [(call, result) for index, call, result in timed[:at] if index > first]
            if (calls := undoing(abandoned, [each[1:] for each in timed[at:]])) is None:
                self.recording.leave_out("rewind", "cannot be replayed")
            elif calls:
                self.recording.warnings.append(
                    "some steps stand for a rewind, which put files back"
                )
                timed[at:at] = [(second - 1, *each) for each in calls]
        return [(replace(call, time=self.times.get(at)), result) for at, call, result in timed]

    def _new_blocks(self, event: Event) -> list[Block]:
        """A resumed session writes earlier lines again, and a forked agent copies its parent's."""
        blocks = [each for each in event.blocks if (event.uuid, each.id) not in self._seen]
        self._seen.update(((event.uuid, each.id), event.speaker) for each in blocks if event.uuid)
        return [
            each
            for each in blocks
            if not (event.message.id and each.id)
            or self._seen.setdefault((event.message.id, each.id, each.type), event.speaker)
            == event.speaker
        ]

    def _call(self, index: int, event: Event, block: Block) -> None:
        # All calls of a turn are logged with the folder from before the first one ran.
        place = self._turns.get(event.speaker), event.cwd
        folder = event.cwd if not place[0] or self._placed != place else None
        self._placed, said = place, self.speech.take(event.speaker)
        call = LoggedCall(
            block.name, fields_of(block.input), folder, bool(event.speaker), said, self.speech.asked
        )
        self._calls[event.speaker].call(block.id, (index, block.id, call))
        self._counts[event.speaker] += 1

    def _hear(self, index: int, event: Event, text: str) -> None:
        if notice := _NOTICE.match(text):
            self._reported[notice[1]] += int(notice[2])
        if text.startswith("<bash-input>"):
            self.recording.leave_out("user's command", "cannot be replayed")
        elif not _NO_TASK.match(text) and not event.started_by:
            self.task = self.task or text
            if not event.speaker:
                asked = self.speech.asked if event.is_a_summary else text
                self.speech.prompt(asked, self.times.get(index, 0))
        if not event.speaker and "parent" in event.model_fields_set:
            first = self._prompts.setdefault(text_of(event.parent), index)
            self._rewinds += [(first, index)] if first < index else []

    def _told(self, id: str | None, result: LoggedResult) -> LoggedResult:
        """Add whether the log has all the calls of the sub-agent that a call started, if any."""
        details = result.details
        agent = self._started.get(id) or text_of(details.get("agentId"))
        reported = self._reported[text_of(details.get("agentId"))]
        agent = agent if agent in self._calls or agent in self.with_files else True
        # `progress` lines end when an agent goes into the background.
        is_there = agent in (self.with_files if details.get("isAsync") else self._calls)
        made_none = details.get("totalToolUseCount") == 0
        expected = max(reported, positive(details.get("totalToolUseCount")))
        is_told = made_none or (is_there and self._counts[agent] >= expected)
        return replace(result, details={**details, "is_told": is_told})
