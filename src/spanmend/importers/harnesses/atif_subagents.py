"""Put the calls of an ATIF run's sub-agents among those of its main agent."""

import posixpath
from collections import deque
from dataclasses import dataclass, field, replace
from math import inf

from spanmend.importers.harnesses.atif_calls import AtifCall, answered_calls, turns_of
from spanmend.importers.harnesses.atif_tools import command_of
from spanmend.importers.harnesses.atif_trajectory import (
    AtifStep,
    AtifTrajectory,
    SubAgentReference,
    beside,
)
from spanmend.importers.harnesses.toolbox import fields_of, text_of
from spanmend.importers.protocol import Log
from spanmend.importers.recording import Recording, Speech


@dataclass
class SubAgents:
    log: Log
    recording: Recording
    harness: str
    """The main agent's name. Its sub-agents have the same tools."""
    _files: set[str] = field(default_factory=set)

    def among(self, run: AtifTrajectory, calls: list[AtifCall]) -> list[AtifCall]:
        """A sub-agent's calls take the place of the call that started it. Those that it made
        after the next step began, as one in the background does, are placed by their times."""
        embedded = {sub.trajectory_id: sub for sub in run.subagent_trajectories or []}
        unread = {id(sub): sub for sub in run.subagent_trajectories or []}
        by_step: dict[int, list[AtifCall]] = {}
        for each in calls:
            by_step.setdefault(id(each.step), []).append(each)

        def started(reference: SubAgentReference) -> list[AtifCall]:
            if not reference.trajectory_id or not (sub := embedded.get(reference.trajectory_id)):
                return self._in_file(reference.trajectory_path or "")
            return self._calls(sub) if unread.pop(id(sub), None) else []

        placed: list[AtifCall] = []
        later: list[AtifCall] = []
        steps = run.own_steps
        for step, following in zip(steps, [*steps[1:], None], strict=False):
            until = (following and following.time) or inf
            for call, references in _starts(step, by_step.get(id(step), [])):
                if call and not references:
                    placed.append(call)
                elif call and command_of(call.call):  # replaying both would do the work twice
                    placed.append(call)
                    self._lose()
                    for one in references:
                        unread.pop(id(embedded.get(one.trajectory_id)), None)
                else:
                    if call:
                        self.recording.leave_out(call.call.tool, "changes nothing")
                    for each in (made for one in references for made in started(one)):
                        (later if (each.step.time or 0) > until else placed).append(each)
        for sub in unread.values():  # no call says that it started these
            later += self._calls(sub)
        return self._by_time(placed, later)

    def _by_time(self, placed: list[AtifCall], later: list[AtifCall]) -> list[AtifCall]:
        if not later:
            return placed
        if not all(each.step.time for each in (*placed, *later)):
            self._lose()
            return placed
        waiting = deque(sorted(later, key=lambda each: each.step.time or 0))
        merged = []
        for each in placed:
            while waiting and (waiting[0].step.time or 0) < (each.step.time or 0):
                merged.append(waiting.popleft())
            merged.append(each)
        return [*merged, *waiting]

    def _in_file(self, path: str) -> list[AtifCall]:
        """An absolute path or a URL is of the machine that wrote the log, so its name is tried."""
        name = posixpath.normpath(path)
        name = posixpath.basename(name) if name.startswith("/") or "://" in path else name
        if name in self._files:
            return []
        if name == self.log.path.name or not (sub := beside(self.log, name)):
            self._lose()
            return []
        self._files.add(name)
        return self._calls(sub)

    def _calls(self, sub: AtifTrajectory) -> list[AtifCall]:
        if sub.continued_trajectory_ref:
            self._lose()
        turns = turns_of(sub.own_steps, self.harness, Speech())
        folder = text_of(fields_of(sub.agent.extra).get("cwd")) or None
        calls = self.among(sub, answered_calls(self.recording, turns, self.harness))
        return [
            replace(
                each, call=replace(each.call, delegated=True, folder=each.call.folder or folder)
            )
            for each in calls
        ]

    def _lose(self) -> None:
        self.recording.leave_out("sub-agent", "cannot be replayed")


def _starts(
    step: AtifStep, calls: list[AtifCall]
) -> list[tuple[AtifCall | None, list[SubAgentReference]]]:
    """Gives each call of a step with the sub-agents that it started, and then any others."""
    references: dict[str | None, list[SubAgentReference]] = {}
    for result in () if step.summarises else step.results:
        id = result.source_call_id or (calls[0].id if len(calls) == 1 else None)
        references.setdefault(id, []).extend(result.subagent_trajectory_ref or [])
    named = [(call, references.pop(call.id, []) if call.id else []) for call in calls]
    return [*named, (None, [one for others in references.values() for one in others])]
