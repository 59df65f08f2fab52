"""Who may have written a file: what the rehearsal, the log and the files' times each tell."""

import re
from bisect import bisect_left
from functools import cached_property

from spanmend.cases.case import Author, Step
from spanmend.environments.shell.patched_files import PatchedFile
from spanmend.importers.harnesses.session import Session
from spanmend.sessions.commands import installs, may_write_files, runs_tests, stashes
from spanmend.sessions.joining import times_of
from spanmend.sessions.rehearsal import Rehearsal
from spanmend.sessions.sightings import Sightings
from spanmend.sessions.working_tree import WorkingTree

_OF_AN_INSTALLER = re.compile(
    r"(?:^|/)(?:package\.json|pyproject\.toml|Pipfile|Cargo\.toml|Gemfile|go\.(?:mod|sum)"
    r"|[\w.]+[-.]lock(?:\.json|\.yaml)?)$"
)
_LAYOUT = re.compile(r"""[\s'",;()]+""")
_A_TICK = 0.01
"""In seconds. The clock of files lags by up to this."""


class Clues:
    """Paths are relative to the workdir, and the agent's steps are counted from 0. A question `at`
    a step is about the time before it, and since the file was last seen to be as rehearsed."""

    def __init__(
        self, session: Session, seen: Sightings, tree: WorkingTree, rehearsal: Rehearsal
    ) -> None:
        self._seen, self._tree, self._rehearsal = seen, tree, rehearsal
        self._steps, self._began, self._times = session.case.steps, session.began, times_of(session)
        self._prompts, case = session.prompted_at, session.case
        is_incomplete = any(each.may_matter for each in case.not_replayed)
        is_incomplete |= any(re.search("background|cut off", each) for each in case.warnings)
        self.outsider: Author = "unknown" if is_incomplete else "user"
        """The author of a change that no step made."""
        self.agreed_at: dict[str, int] = {}
        """For each file, the last step before which it was seen to be as rehearsed."""

    def writers(self, path: str, at: int) -> list[int]:
        since = self.agreed_at.get(path, 0)
        return [each for each in self._rehearsal.writers[path] if since <= each < at]

    def last_command(self, path: str, at: int) -> int | None:
        """Give the step that wrote it last, if that was no edit."""
        return next((n for n in self.writers(path, at)[-1:] if not self.is_an_edit(path, n)), None)

    def is_an_edit(self, path: str, step: int) -> bool:
        return step in self._seen.edits[path]

    def last_written_in(self, path: str) -> int:
        """Give the step in which, or before which, the working tree's file was last written. That
        is -1 for before the session, and the number of steps for after it."""
        time = self._tree.written_at(path)
        return -1 if time < self._began else bisect_left(self._times, time)

    def window(self, path: str, at: int) -> range:
        """Give the steps before which a change of the file may have come."""
        return range(
            max([self.agreed_at.get(path, 0), *(n + 1 for n in self.writers(path, at))]), at + 1
        )

    def was_written_by_no_step(self, path: str) -> bool:
        """Say whether the working tree's file was last written while no command could do that."""
        if not (step := self._step(last := self.last_written_in(path))):
            return last >= 0
        if step.action.kind != "command" or not may_write_files(step.action):
            return True
        time, ended = self._tree.written_at(path), self._times[last]
        until = self._times[last : last + 2][-1] if ended - time < _A_TICK else ended
        return any(time <= prompt <= until for prompt in self._prompts)

    def was_stashed(self, path: str) -> bool:
        """`git stash` writes the files with uncommitted work anew, and so does popping that."""
        step = self._step(last := self.last_written_in(path))
        is_by_git = step and step.action.kind == "command" and "git stash" in str(step.action)
        return bool(is_by_git) and any(stashes(each.action) for each in self._steps[: last + 1])

    def had_uncommitted_work(self, path: str) -> bool:
        """Say whether a `git status` listed it early on, or the user has stashed it since."""
        first = min([*self._rehearsal.writers[path], max(0, self.last_written_in(path))])
        is_stashed = any(
            self._began < time <= self._tree.written_at(path) for time in self._stashes
        )
        return is_stashed or bool(self._seen.was_listed(path, first))

    def may_be_a_commands(self, path: str, at: int) -> bool:
        """Say whether a command since the user last spoke wrote the file, or may have."""
        for index in reversed(range(self.agreed_at.get(path, 0), at)):
            action = self._steps[index].action
            if self._steps[index + 1 : index + 2] and self._steps[index + 1].prompt:
                break
            is_named = path.rpartition("/")[2] in str(action) and may_write_files(action)
            if action.kind == "command" and (is_named or index in self._rehearsal.writers[path]):
                return True
        return False

    @cached_property
    def _stashes(self) -> list[int]:
        """Give the times of the user's own."""
        moves = self._tree.repository.moves("HEAD")
        is_the_agents = any(stashes(step.action) for step in self._steps)
        since = self._times[-1] if is_the_agents else 0
        return [e.time for e in moves if e.why == "reset: moving to HEAD" and e.time > since]

    def tool_that_wrote(self, real: PatchedFile, at: int) -> int | None:
        """Give the step whose installer or formatter made a file so, and does not in a sandbox."""
        steps = range(self.agreed_at.get(path := real.path, 0), at)
        installers = [n for n in steps if installs(self._steps[n].action)]
        if installers and _OF_AN_INSTALLER.search(path):
            newest = max(installers + self.writers(path, at))
            if real != self._tree.file(path) or self.last_written_in(path) <= newest:
                return installers[-1]
        texts = (real.text, self._rehearsal.file(path).text)
        is_laid_out_anew = all(texts) and len({_LAYOUT.sub("", each or "") for each in texts}) == 1
        return max(filter(self.went_otherwise, steps), default=None) if is_laid_out_anew else None

    def is_an_output(self, path: str, at: int) -> bool:
        """Say whether it is a log or the like, which no two runs of a command leave alike."""
        file, command = self._tree.file(path), self.last_command(path, at)
        if command is None or file.content is None or path in self._tree.tracked:
            return False
        is_litter = file.text is None or path.endswith((".log", ".out", ".pid"))
        return is_litter or runs_tests(self._steps[command].action)

    def went_otherwise(self, step: int) -> bool:
        """Say whether a command diverged, and so may have left a file unwritten."""
        if step not in self._rehearsal.diverged:
            return False
        return (action := self._steps[step].action).kind == "command" and may_write_files(action)

    def has_a_suspect(self, path: str, at: int) -> bool:
        """Such a command is suspected for the files that it names, and for those that the session
        had written, which it may have formatted. An edit that did not fit is suspected too."""
        first, name = min(self._rehearsal.writers[path], default=at), path.rpartition("/")[2]
        steps = self._rehearsal.diverged.intersection(range(self.agreed_at.get(path, 0), at))
        return any(
            self.is_an_edit(path, n)
            or (self.went_otherwise(n) and (first <= n or name in str(self._steps[n].action)))
            for n in steps
        )

    def _step(self, index: int) -> Step | None:
        return self._steps[index] if 0 <= index < len(self._steps) else None
