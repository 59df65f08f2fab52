"""The other rollouts that hold parts of a Codex run: those it goes on from, and its sub-agents'.

Only the sessions tree that the rollout lies in is searched, and no path is taken from a log.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import dropwhile
from pathlib import Path
from typing import Any

from spanmend.importers.contents import UNREADABLE, opened
from spanmend.importers.documents import Document, read_documents
from spanmend.importers.harnesses.chat import seconds_of
from spanmend.importers.harnesses.toolbox import fields_of, positive, text_of

Line = dict[str, Any]

ROLLED_BACK = "turns were rolled back, which does not undo their changes, so their steps are kept"

_NAME = re.compile(r"rollout-[\dT-]{19}-([\da-f-]{36})(?:_([\da-f-]{36}))?\.jsonl(?:\.zst|\.gz)?")
_DAYS = "[0-9][0-9][0-9][0-9]/[0-9][0-9]/[0-9][0-9]"


def payload_of(line: Line) -> dict[str, Any]:
    return fields_of(line.get("payload", line.get("msg", line)))


def time_of(line: Line) -> float:
    """Give the seconds since the epoch at which a line was written, or 0 if it does not say."""
    return seconds_of(line.get("timestamp")) or 0


def header_of(lines: list[Line]) -> dict[str, Any]:
    """Give what a rollout says of its own thread. Later headers are copies of its ancestors'."""
    return next((payload_of(line) for line in lines if line.get("type") == "session_meta"), {})


def parent_of(header: dict[str, Any]) -> str:
    """Give the id of the thread that started this one as its sub-agent or reviewer, if any."""
    kind = fields_of(header.get("source")).get("subagent")
    if spawn := fields_of(fields_of(kind).get("thread_spawn")):
        return text_of(spawn.get("parent_thread_id"))
    return text_of(header.get("parent_thread_id")) if kind == "review" else ""


@dataclass(frozen=True, order=True)
class Rollout:
    """A rollout's file. A rollback gives the thread a new file, and ids grow with time."""

    id: str
    thread: str
    path: Path


@dataclass
class History:
    """The lines of one agent, from all the rollouts that hold them."""

    lines: list[Line] = field(default_factory=list)
    threads: dict[str, float] = field(default_factory=dict)
    """The threads that the lines are from, each with the time at which this history left it."""
    lost: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Sessions:
    """The rollouts in the sessions tree of `path`, or beside it if it lies in no such tree."""

    path: Path
    _taken: set[str] = field(default_factory=set)
    """The threads that were read. Each is read once, even if the links go round in a circle."""

    def rollout_that_takes_in(self, parent: str) -> Rollout | None:
        """Give the parent's latest rollout, if reading it would find the sub-agent at `path`."""
        own = _rollout_at(self.path)
        if (
            own
            and own.thread != parent
            and own.thread >= parent[:8]
            and any(each.id == own.id for each in self._rollouts)
        ):
            return next((each for each in reversed(self._rollouts) if each.thread == parent), None)
        return None

    def history(self, lines: list[Line]) -> History:
        """Put before the lines of `path` those that its thread inherited or rolled back."""
        history = History()
        self._extend(history, _rollout_at(self.path), lines, math.inf)
        return history

    def sub_agents(self, parent: History) -> Iterator[tuple[str, History]]:
        """Give the id of each of its sub-agents, and the lines that are that agent's own."""
        # An id starts with its time, which spares opening the rollouts from before the parent's.
        since = min(parent.threads, default="")[:8]
        for rollout in (each for each in self._rollouts if each.thread >= since):
            header = _header_at(rollout.path, rollout.path.stat().st_mtime_ns)
            until = parent.threads.get(parent_of(header), -1)
            if time_of(header) > until or rollout.thread in self._taken:
                continue
            self._taken.add(rollout.thread)
            history = History(threads={rollout.thread: until})
            for each in self._rollouts:
                if each.thread == rollout.thread:
                    lines = _without_copies(history, _read(history, each))
                    history.lines += [line for line in lines if time_of(line) <= until]
            yield rollout.thread, history

    def _extend(
        self, history: History, rollout: Rollout | None, lines: list[Line], until: float
    ) -> None:
        header = header_of(lines)
        thread = text_of(header.get("id"))
        self._taken.add(thread)
        history.threads.update({thread: until} if thread else {})
        if rollout and rollout.id != rollout.thread:
            history.warnings.append(ROLLED_BACK)
            earlier = [e for e in self._rollouts if e.thread == rollout.thread and e < rollout]
            base = fields_of(header.get("history_base")).get("thread_id")
            ids = {each.id for each in earlier}
            if thread not in ids or (base and not any(e.id == base for e in self._rollouts)):
                history.lost.append("earlier rollout of its thread")
            lines = [*(line for each in earlier for line in _read(history, each)), *lines]
            header = header_of(lines)
        if base := fields_of(header.get("history_base")):
            self._inherit(history, base, time_of(header) or until)
        history.lines += lines

    def _inherit(self, history: History, base: dict[str, Any], forked_at: float) -> None:
        rollout = next((each for each in self._rollouts if each.id == base.get("thread_id")), None)
        if not rollout or rollout.thread in self._taken:
            history.lost.append(f"base rollout {text_of(base.get('thread_id'))}")
            return
        lines, end = _read(history, rollout), positive(base.get("end_ordinal_exclusive"))
        kept = [line for line in lines if positive(line.get("ordinal")) < end]
        if not kept or positive(kept[-1].get("ordinal")) != end - 1:
            history.lost.append(f"end of base rollout {rollout.id}")
        # A fork from an earlier turn forgets the later ones, but finds the files as they left them.
        if any(_is_call(line) and time_of(line) < forked_at for line in lines[len(kept) :]):
            history.lost.append(f"work in {rollout.id} between the fork's turn and its start")
        self._extend(history, rollout, kept, forked_at)

    @cached_property
    def _rollouts(self) -> list[Rollout]:
        root = self.path.parent.resolve()
        root = root.parents[2] if root.match(_DAYS) else root
        homes = ("sessions", "archived_sessions")
        roots = [root.parent / name for name in homes] if root.name in homes else [root]
        found = {
            rollout.id: rollout
            for folder in roots
            for day in (folder, *folder.glob(_DAYS))
            if day.resolve() == day
            # While a rollout is being packed or unpacked, the plain file is the whole one.
            for path in sorted(day.glob("rollout-*"), reverse=True)
            if (rollout := _rollout_at(path)) and path.is_file() and not path.is_symlink()
        }
        return sorted(found.values())


def _rollout_at(path: Path) -> Rollout | None:
    name = _NAME.fullmatch(path.name)
    return Rollout(name[2] or name[1], name[1], path) if name else None


@lru_cache(maxsize=100_000)
def _header_at(path: Path, _changed_at: int) -> dict[str, Any]:
    """Every parent in a folder looks at every header, so the few fields that it needs are kept."""
    with suppress(*UNREADABLE, RecursionError, StopIteration), opened(path) as content:
        header = header_of([fields_of(next(content.lines())[1].decode())])
        return {name: header.get(name) for name in ("source", "parent_thread_id", "timestamp")}
    return {}


def _read(history: History, rollout: Rollout) -> list[Line]:
    reads = list(read_documents(rollout.path))
    if problem := next((read for read in reads if read.problem), None):
        history.lost.append(f"part of rollout {rollout.id}")
        history.warnings.append(f"{problem.where}: {problem.problem}")
    return [fields_of(each.value) for each in reads if isinstance(each, Document) and each.value]


def _without_copies(history: History, lines: list[Line]) -> list[Line]:
    """A sub-agent's rollout may start with a copy of its parent's lines, which ran only once."""
    header = header_of(lines)
    if start := positive(header.get("subagent_history_start_ordinal")):
        own = [line for line in lines[1:] if positive(line.get("ordinal")) >= start]
    elif header.get("forked_from_id") and not header.get("history_base"):
        thread = text_of(header.get("id"))
        own = list(dropwhile(lambda line: not _is_turn_since(line, thread), lines))
        if not own and any(map(_is_call, lines)):
            history.lost.append(f"own part of sub-agent's rollout {thread}")
    else:
        return lines
    return [lines[0], *own]


def _is_turn_since(line: Line, thread: str) -> bool:
    """Copied lines get new times, but the id of a turn is a UUID that starts with its time."""
    turn = text_of(payload_of(line).get("turn_id"))
    return turn[13:15] == "-7" and turn[:13] >= thread[:13]


def _is_call(line: Line) -> bool:
    return text_of(payload_of(line).get("type")).endswith("_call")
