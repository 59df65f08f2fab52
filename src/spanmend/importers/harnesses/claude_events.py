"""The events of a Claude Code session and of its sub-agents, in the order in which they came."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field

from spanmend.importers.documents import read_documents, read_within
from spanmend.importers.harnesses.toolbox import fields_of
from spanmend.importers.protocol import Part, Rejected
from spanmend.importers.recording import Recording

Speaker = str | bool | None
"""Names a sub-agent, or is None for the main agent. Early versions give sub-agents no names."""

_SUB_AGENT_FILE = re.compile(r"agent-([\w-]{1,100})\.jsonl(?:\.gz|\.zst)?", re.ASCII)
_PROGRESS = ("agent_progress", "skill_progress")


class Block(Part):
    type: str
    id: str | None = Field(None, validation_alias=AliasChoices("id", "tool_use_id"))
    name: str = ""
    input: Any = None
    text: str | None = None
    content: Any = None
    is_error: bool | None = None


class _Message(Part):
    id: str | None = None
    content: str | list[Block] | None = None
    model: Any = None


class Event(Part):
    type: str
    uuid: str | None = None
    parent: Any = Field(None, alias="parentUuid")
    timestamp: Any = None
    session: str | None = Field(None, validation_alias=AliasChoices("sessionId", "session_id"))
    agent: str | None = Field(None, alias="agentId")
    cwd: str | None = None
    branch: Any = Field(None, alias="gitBranch")
    message: _Message = _Message()
    is_sidechain: bool | None = Field(None, alias="isSidechain")
    started_by: str | None = Field(None, alias="parent_tool_use_id")
    """The id of the call that started its sub-agent."""
    is_meta: bool | None = Field(None, alias="isMeta")
    is_a_summary: Any = Field(None, alias="isCompactSummary")
    details: Any = Field(None, validation_alias=AliasChoices("toolUseResult", "tool_use_result"))
    denial: Any = Field(None, alias="toolDenialKind")

    @property
    def speaker(self) -> Speaker:
        is_delegated = self.is_sidechain or self.started_by
        return (self.agent or self.started_by or True) if is_delegated else None

    @property
    def blocks(self) -> list[Block]:
        content = self.message.content or []
        return [Block(type="text", text=content)] if isinstance(content, str) else content


def events_in(lines: Iterable[dict[str, Any]]) -> Iterator[Event]:
    """A `progress` line holds an event of a sub-agent's."""
    for line in lines:
        data = fields_of(line.get("data"))
        if line.get("type") == "progress" and data.get("type") in _PROGRESS:
            around = {"agentId": data.get("agentId"), "isSidechain": True, "cwd": line.get("cwd")}
            line = {
                "timestamp": line.get("timestamp"),
                **fields_of(data.get("message")),
                **{name: value for name, value in around.items() if value},
                "parent_tool_use_id": line.get("parentToolUseID"),
            }
        if line.get("type") in ("user", "assistant") or line.get("subtype") == "init":
            yield Event.model_validate(line)


def belongs_to_a_session(path: Path, first: Event) -> bool:
    """Say whether this is a sub-agent's file whose session's log lies where it would find it."""
    if not (_SUB_AGENT_FILE.fullmatch(path.name) and first.is_sidechain):
        return False
    homes = [each.parent for each in path.absolute().parents if each.name == "subagents"]
    folder, name = (homes[0].parent, homes[0].name) if homes else (path.parent, first.session)
    return any(each.is_file() and each.name.split(".")[0] == name for each in folder.iterdir())


def _is_a_file(path: Path) -> bool:
    """A name from a log may be too long for a path."""
    with suppress(OSError):
        return path.is_file()
    return False


class SubAgents:
    """Reads the files that newer versions give to sub-agents, however deeply those nest."""

    def __init__(self, log: Path, recording: Recording) -> None:
        self._folder, self._recording = log.parent, recording
        self._unread = {
            found[1]: file
            for file in sorted((log.parent / log.name.split(".")[0] / "subagents").rglob("agent-*"))
            if (found := _SUB_AGENT_FILE.fullmatch(file.name))
        }
        self.with_files: set[str] = set()

    def among(self, own: list[Event]) -> list[Event]:
        """Give all the events by their times. Without times, a sub-agent's precede its report."""
        placed = [*self._before_their_reports(own)]
        while self._unread:  # no report names one that was interrupted
            placed += self._before_their_reports(self._read(next(iter(self._unread))))
        threads: dict[Speaker, list[tuple[str, int, Event]]] = defaultdict(list)
        time = ""
        for index, (event, is_an_echo) in enumerate(placed):
            time = event.timestamp if isinstance(event.timestamp, str) else time
            if not (is_an_echo and event.agent in self.with_files):
                threads[event.speaker].append((time, index, event))
        return [event for *_, event in heapq.merge(*threads.values())]

    def _before_their_reports(self, events: list[Event]) -> Iterator[tuple[Event, bool]]:
        """The second value says that the event stands in another agent's file than its own."""
        for event in events:
            if isinstance(agent := fields_of(event.details).get("agentId"), str):
                yield from self._before_their_reports(self._read(agent, event.session))
            yield event, event.speaker != events[0].speaker

    def _read(self, agent: str, session: str | None = None) -> list[Event]:
        """Early versions keep its file beside the log. A resumed session's may be its origin's."""
        places = (self._folder / f"{session}/subagents", self._folder)
        files = [each / f"agent-{agent}.jsonl" for each in places]
        file = self._unread.pop(agent, None) or next(filter(_is_a_file, files), files[-1])
        if agent in self.with_files or not (
            _SUB_AGENT_FILE.fullmatch(file.name)
            and _is_a_file(file)
            and file.resolve().is_relative_to(self._folder.resolve())
        ):
            return []
        self.with_files.add(agent)
        meta = fields_of(read_within(file.parent, f"agent-{agent}.meta.json"))
        own = {"isSidechain": True, "agentId": agent, "parent_tool_use_id": meta.get("toolUseId")}
        lines = []
        for read in read_documents(file):
            if read.problem or isinstance(read, Rejected):
                self._recording.warnings.append(f"{file.name}: {read.problem}")
                self._recording.leave_out("sub-agent", "cannot be replayed")
            else:
                lines.append(fields_of(read.value) | own)
        return [*events_in(lines)]
