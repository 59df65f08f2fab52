"""Account for each way in which the files differ from what the agent's steps make of them.

The log's copies and the working tree show files as they really were. Where a rehearsal has one
otherwise, it held uncommitted work at the start, or the user changed it, or a step did not replay.
The first two are put into the case. The last is left as it is, so that the replay diverges.
"""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from spanmend.cases.actions import Command
from spanmend.cases.case import Author, Step, text_digest
from spanmend.environments.shell.patched_files import PatchedFile
from spanmend.importers.harnesses.file_tools import edit_between
from spanmend.importers.harnesses.session import Copy, Session
from spanmend.redaction.secret_files import is_secret_by_name
from spanmend.sessions.commands import installs, may_write_files, only_looks, runs_tests
from spanmend.sessions.joining import times_of
from spanmend.sessions.rehearsal import Rehearsal
from spanmend.sessions.sightings import Sightings
from spanmend.sessions.start_state import StartState, with_line_ends_of
from spanmend.sessions.working_tree import WorkingTree

_OF_AN_INSTALLER = re.compile(
    r"(?:^|/)(?:package\.json|pyproject\.toml|Pipfile|Cargo\.toml|Gemfile|go\.(?:mod|sum)"
    r"|[\w.]+[-.]lock(?:\.json|\.yaml)?)$"
)
_LARGEST_STEP = 2 * 1024**2


class Reconciliation:
    """Paths are relative to the workdir, and the agent's steps are counted from 0."""

    def __init__(
        self,
        session: Session,
        seen: Sightings,
        tree: WorkingTree,
        start: StartState,
        rehearsal: Rehearsal,
    ) -> None:
        self._session, self._seen, self._tree, self._start = session, seen, tree, start
        self._rehearsal, self._steps, self._times = rehearsal, session.case.steps, times_of(session)
        self._known: dict[str, int] = {}
        """For each file, the last step before which it was shown to be as in the rehearsal."""
        self._edited: dict[tuple[str, int], PatchedFile] = {}
        """What each edit found."""
        self.added: list[tuple[int, Step]] = []
        """The steps that are not the agent's, each with that of the agent's which follows."""
        self.end_state: dict[str, str | None] = {}
        self.outputs: list[str] = []
        """Untracked files that commands wrote, and that come out otherwise each time."""
        self.differing: list[str] = []
        self.has_changed_the_start = False

    def run(self, moves: Mapping[int, Step]) -> None:
        """`moves` are the user's own uses of git, by the step that each precedes."""
        changed = (path for path in self._start.changed if self._differs(path))
        writing = {self._last_written_in(path) for path in changed}
        for index, step in enumerate((*self._steps, None)):
            if move := moves.get(index):
                self.added.append((index, move))
                self._rehearsal.do(move.action)
            for copy in self._seen.copies[index]:
                self._compare(copy)
            if step and (
                not only_looks(step.action) or (index in writing and runs_tests(step.action))
            ):
                self._take(index, step)
        self._compare_the_end()

    def _take(self, index: int, step: Step) -> None:
        paths = [path for path, edits in self._seen.edits.items() if index in edits]
        if not self._attempt(index, step, paths) and paths:
            for copy in self._seen.inferred(index):
                self._compare(copy)
            self._attempt(index, step, paths)

    def _attempt(self, index: int, step: Step, paths: Sequence[str]) -> bool:
        self._edited |= {(path, index): self._rehearsal.file(path) for path in paths}
        return self._rehearsal.take(index, step)

    def _compare(self, copy: Copy) -> None:
        now = self._rehearsal.file(path := copy.path)
        if now.link or (now.content and now.text is None):  # the log does not show it as it is
            return
        if _shows(copy, now):
            self._known[path] = copy.after
        elif _shows(copy, self._tree.file(path)) and self._has_lasted(copy):
            self._account_by_its_time(path, copy.after)
        else:
            self._account(_file_of(copy, now, self._tree.file(path)), copy.after)

    def _compare_the_end(self) -> None:
        tree, start = self._tree, self._start
        paths = sorted({*start.changed} | tree.own(self._rehearsal.written))
        for path in filter(self._differs, paths):
            self._account_by_its_time(path, len(self._steps))
        self.differing = [p for p in paths if p not in self.outputs and self._differs(p)]
        self.end_state = {
            path: file.digest
            for path in paths
            if path not in self.outputs and not (file := tree.file(path)).link
            if file != start.file(path)
            or self._rehearsal.file(path) != file
            or self._rehearsal.writers[path]
            if not ((tree.root / path).is_dir() and file == self._rehearsal.file(path))
        }

    def _account(self, real: PatchedFile, at: int) -> None:
        """Account for a file that is known to have been so before a step, but not since when."""
        path, writers = real.path, self._writers(real.path, at)
        if self._is_an_installers(path, at):
            self._add(real, at, "installer")
        elif self._has_a_suspect(path, at) or self._was_so_from_the_start(real, at):
            return
        elif (
            not writers
            or self._is_an_edit(path, writers[-1])
            or self._was_prompted(writers[-1], at)
        ):
            self._add(real, at, "user")

    def _account_by_its_time(self, path: str, at: int) -> None:
        """Account for a file of the working tree, which tells when it was last written."""
        real, last, writers = (
            self._tree.file(path),
            self._last_written_in(path),
            self._writers(path, at),
        )
        step = self._steps[last] if 0 <= last < len(self._steps) else None
        is_by_a_command = writers and not self._is_an_edit(path, writers[-1])
        is_tracked = path in self._tree.tracked or path in self._start.committed
        if self._is_an_installers(path, at) and last <= self._last_installer(at):
            self._add(real, at, "installer", before=self._last_installer(at) + 1)
        elif self._has_a_suspect(path, at) or (
            real.content is not None and self._is_a_suspect(last)
        ):
            return
        elif (
            is_by_a_command
            and real.content is not None
            and not is_tracked
            and (last == writers[-1] or runs_tests(self._steps[writers[-1]].action))
        ):
            self.outputs.append(path)
        elif real.content is None:
            if not (step and self._was_so_from_the_start(real, at)):
                self._add(real, at, "user")
        elif writers and last <= writers[-1]:
            if not (is_by_a_command or self._was_so_from_the_start(real, at)):
                self._add_around_an_edit(real, writers[-1], at)
        elif last < 0 or (step and "git stash" in str(step.action)):
            self._was_so_from_the_start(real, at)
        elif (
            not (step and step.action.kind == "command" and may_write_files(step.action))
            or step.prompt
        ):
            self._add(real, at, "user", before=min(last, at), time=self._tree.written_at(path))

    def _was_so_from_the_start(self, real: PatchedFile, at: int) -> bool:
        """Put the difference into the start state, unless the file has been seen without it."""
        path, writers = real.path, self._writers(real.path, at)
        if path in self._known or not all(self._is_an_edit(path, each) for each in writers):
            return False
        first = real
        if writers:
            if (text := self._seen.text_before(path, 0, real.text, at)) is None:
                return False
            first = replace(real, content=text.encode())
        if self._seen.was_clean(path, min([*writers, at])):
            return False
        self._put_into_the_start(first, real, at)
        return True

    def _put_into_the_start(self, first: PatchedFile, real: PatchedFile, at: int) -> None:
        self._rehearsal.do(real.action())
        self._start.changed[real.path], self._known[real.path] = first, at
        self.has_changed_the_start = True

    def _add(
        self,
        real: PatchedFile,
        at: int,
        author: Author,
        *,
        before: int | None = None,
        time: float = 0,
    ) -> None:
        """Add a step that makes the file so. One that may not be stored is there from the start."""
        if is_secret_by_name(real.path) or len(real.content or b"") > _LARGEST_STEP:
            if not self._rehearsal.writers[real.path]:
                self._put_into_the_start(real, real, at)
            return
        step = _change(self._rehearsal.file(real.path), real, author, time)
        earliest = max(
            [self._known.get(real.path, 0), *(n + 1 for n in self._writers(real.path, at))]
        )
        self.added.append((at if before is None else max(before, earliest), step))
        self._rehearsal.do(real.action())
        self._known[real.path] = at

    def _add_around_an_edit(self, real: PatchedFile, edit: int, at: int) -> None:
        """The edit wrote the file last, so the user came before it, or a hook came with it."""
        text = self._seen.text_before(real.path, edit, real.text, at)
        if text is None or self._known.get(real.path) == edit:
            self._add(real, at, "user", before=edit + 1)
            return
        found = replace(real, content=text.encode())
        self.added.append((edit, _change(self._edited[real.path, edit], found, "user")))
        self._rehearsal.do(real.action())
        self._known[real.path] = at

    def _differs(self, path: str) -> bool:
        return self._rehearsal.file(path) != self._tree.file(path)

    def _has_lasted(self, copy: Copy) -> bool:
        """Say whether the working tree's file was last written before the log showed it."""
        return copy.text is not None and self._last_written_in(copy.path) < copy.after

    def _last_written_in(self, path: str) -> int:
        """Give the step in which or before which that was, -1 for before the session, and the
        number of steps for after it."""
        time = self._tree.written_at(path)
        return -1 if time < self._session.began else bisect_left(self._times, time)

    def _writers(self, path: str, before: int) -> list[int]:
        since = self._known.get(path, 0)
        return [each for each in self._rehearsal.writers[path] if since <= each < before]

    def _is_an_edit(self, path: str, step: int) -> bool:
        return step in self._seen.edits[path]

    def _was_prompted(self, after: int, at: int) -> bool:
        return any(step.prompt for step in self._steps[after + 1 : at + 1])

    def _last_installer(self, before: int) -> int:
        return max((n for n in range(before) if installs(self._steps[n].action)), default=-1)

    def _is_an_installers(self, path: str, at: int) -> bool:
        is_its_file = bool(_OF_AN_INSTALLER.search(path))
        return is_its_file and self._last_installer(at) >= self._known.get(path, 0)

    def _is_a_suspect(self, step: int) -> bool:
        """Say whether a step went otherwise, and may so have left a file unwritten."""
        if step not in self._rehearsal.diverged:
            return False
        return (action := self._steps[step].action).kind == "command" and may_write_files(action)

    def _has_a_suspect(self, path: str, at: int) -> bool:
        """Such a step is suspected for the files that it names or that the session had written."""
        first = min(self._rehearsal.writers[path], default=at)
        steps = range(self._known.get(path, 0), at)
        name = path.rpartition("/")[2]
        return any(
            (self._is_a_suspect(n) and (first <= n or name in str(self._steps[n].action)))
            or (n in self._rehearsal.diverged and self._is_an_edit(path, n))
            for n in steps
        )


def _shows(copy: Copy, file: PatchedFile) -> bool:
    if copy.text is None or file.text is None:
        return copy.text is None and file.content is None
    one, other = (
        each if copy.exact else each.lstrip("\ufeff").strip() for each in (copy.text, file.text)
    )
    return text_digest(one) == text_digest(other)


def _file_of(copy: Copy, was: PatchedFile, present: PatchedFile) -> PatchedFile:
    like = present if was.content is None else was
    if (text := copy.text) is None:
        return PatchedFile(copy.path, None)
    if not copy.exact:
        text = text.rstrip("\r\n") + "\n" * (like.content or b"\n").endswith(b"\n")
    return PatchedFile(
        copy.path, with_line_ends_of(like, text.encode(errors="replace")), like.executable
    )


def _change(was: PatchedFile, now: PatchedFile, author: Author, time: float = 0) -> Step:
    action = now.action()
    if isinstance(action, Command):
        action = Command(text=f"# {' '.join(now.path.split())}\n{action}")
    if was.text and now.text is not None and was.executable == now.executable and not now.link:
        action = edit_between(now.path, was.text, now.text)
    when = datetime.fromtimestamp(time, UTC) if time else None
    return Step(action=action, exit_code=0, author=author, time=when)
