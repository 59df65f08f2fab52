"""Account for each way in which the files differ from what the agent's steps make of them.

The log's copies and the working tree show files as they really were. Where a rehearsal has one
otherwise, it held uncommitted work at the start, or the user changed it, or a step did not replay.
The first two are put into the case. The last is left as it is, so that the replay diverges, unless
all that is missing is a file's layout, or an installer's note of its packages.
docs/guides/own-repository.md has the rules as a table.
"""

from collections.abc import Mapping
from dataclasses import replace

from spanmend.cases.case import Author, Step, text_digest
from spanmend.environments.shell.patched_files import PatchedFile
from spanmend.importers.harnesses.session import Copy, Session
from spanmend.redaction.secret_files import is_secret_by_name
from spanmend.sessions.clues import Clues
from spanmend.sessions.commands import only_looks, restores_from_git, runs_tests
from spanmend.sessions.edits import edits_between, undone
from spanmend.sessions.outside_steps import START, Change, step_between
from spanmend.sessions.rehearsal import Rehearsal
from spanmend.sessions.sightings import Sightings
from spanmend.sessions.start_state import StartState, with_line_ends_of
from spanmend.sessions.working_tree import WorkingTree

_LARGEST_STEP = 2 * 1024**2


class Reconciliation:
    """Paths are relative to the workdir, and the agent's steps are counted from 0. A `real` file
    is one as it was seen just before the step `at`."""

    def __init__(
        self,
        session: Session,
        seen: Sightings,
        tree: WorkingTree,
        start: StartState,
        rehearsal: Rehearsal,
    ) -> None:
        self._seen, self._tree, self._start, self._rehearsal = seen, tree, start, rehearsal
        self._steps, self._clues = session.case.steps, Clues(session, seen, tree, rehearsal)
        self._found_by_edits: dict[tuple[str, int], PatchedFile] = {}
        self.changes: list[Change] = []
        self.outputs: list[str] = []
        """Untracked files that commands wrote, and that come out otherwise each time."""
        self.compared: list[str] = []
        """The other files that may have changed since the start."""
        self.differing: list[str] = []
        """Those of them that are not accounted for."""

    def run(self, moves: Mapping[int, Step]) -> None:
        """`moves` are the user's own uses of git, by the step that each precedes. Tests are run
        only where a file was written while they ran, as a snapshot is."""
        writing = {*map(self._clues.last_written_in, filter(self._differs, self._start.changed))}
        for index, step in enumerate((*self._steps, None)):
            if move := moves.get(index):
                self.changes.append(Change(move, index))
                self._rehearsal.do(move.action)
            for copy in self._seen.copies[index]:
                self._compare(copy)
            if step and (
                not only_looks(step.action) or (index in writing and runs_tests(step.action))
            ):
                self._take(index, step)
        paths = sorted({*self._start.changed} | self._tree.own(self._rehearsal.written))
        for path in filter(self._differs, paths):
            self._account_by_its_time(self._tree.file(path), len(self._steps))
        self.compared = [path for path in paths if path not in self.outputs]
        self.differing = [*filter(self._differs, self.compared)]

    def _take(self, index: int, step: Step) -> None:
        """An edit that does not fit is tried again on the text that it must have found."""
        paths = [path for path, edits in self._seen.edits.items() if index in edits]
        for copies in ((), self._seen.inferred(index)):
            for copy in copies:
                self._compare(copy)
            self._found_by_edits |= {(path, index): self._rehearsal.file(path) for path in paths}
            if self._rehearsal.take(index, step) or not paths:
                return

    def _compare(self, copy: Copy) -> None:
        now, present = self._rehearsal.file(path := copy.path), self._tree.file(copy.path)
        if now.link or (now.content and now.text is None):  # the log does not show it as it is
            return
        has_lasted = copy.text is not None and self._clues.last_written_in(path) < copy.after
        if _shows(copy, now):
            self._clues.agreed_at[path] = copy.after
        elif has_lasted and _shows(copy, present):
            self._account_by_its_time(present, copy.after)
        else:
            self._account(_file_of(copy, now, present), copy.after)

    def _account(self, real: PatchedFile, at: int) -> None:
        """Account for a file of which it is not known when it was written."""
        clues = self._clues
        if (tool := clues.tool_that_wrote(real, at)) is not None:
            self._note(real, at, tool + 1, "tool")
        elif not clues.has_a_suspect(real.path, at):
            could_be_the_users = not clues.may_be_a_commands(real.path, at)
            self._note_as_old(real, at, or_else=at if could_be_the_users else None)

    def _account_by_its_time(self, real: PatchedFile, at: int) -> None:
        """Account for a file of the working tree, which tells when it was last written."""
        clues, path = self._clues, real.path
        written, writers = clues.last_written_in(path), clues.writers(path, at)
        if (tool := clues.tool_that_wrote(real, at)) is not None:
            self._note(real, at, tool + 1, "tool")
        elif clues.is_an_output(path, at):
            self.outputs.append(path)
        elif clues.has_a_suspect(path, at):
            return
        elif real.content is None and written == len(self._steps):
            self._note(real, at, at)
        elif real.content is None:
            self._note_as_old(real, at, or_else=at)
        elif writers and written == writers[-1] and clues.is_an_edit(path, written):
            self._note_around_an_edit(real, at, written)
        elif written <= max(writers, default=-1) or clues.was_stashed(path):
            self._note_as_old(real, at, or_else=None)
        elif not clues.was_written_by_no_step(path):
            return
        elif clues.had_uncommitted_work(path):
            self._note_as_old(real, at, or_else=min(written, at))
        else:
            self._note(real, at, min(written, at), time=self._tree.written_at(path))

    def _note_as_old(self, real: PatchedFile, at: int, *, or_else: int | None) -> None:
        """Take it for uncommitted work if it can be that, and else for a change at that place."""
        if (place := START if self._starts(real, at) else or_else) is not None:
            self._note(real, at, place)

    def _note_around_an_edit(self, real: PatchedFile, at: int, edit: int) -> None:
        """The edit wrote the file last, so the change came before it, or from a hook with it."""
        text = self._seen.text_before(real.path, edit, real.text, at)
        if text is None or self._clues.agreed_at.get(real.path) == edit:
            self._note_as_old(real, at, or_else=edit + 1)
            return
        found, starts = replace(real, content=text.encode()), self._starts(real, at)
        step = step_between(self._found_by_edits[real.path, edit], found, self._clues.outsider)
        window = self._clues.window(real.path, edit)
        self._add(Change(step, START if starts else edit, window, found, starts), real, at)

    def _note(
        self, real: PatchedFile, at: int, place: int, author: Author | None = None, time: float = 0
    ) -> None:
        path, was = real.path, self._rehearsal.file(real.path)
        window, starts = self._clues.window(path, at), None if author else self._starts(real, at)
        step = step_between(was, real, author or self._clues.outsider, time)
        if not real.content or self._fits_in_a_step(real):
            place = place if place == START else max(place, window[0])
            self._add(Change(step, place, range(0) if author else window, real, starts), real, at)
        elif starts or not self._rehearsal.writers[path]:
            self._add(Change(step, START, starts=starts or (was, real)), real, at)

    def _add(self, change: Change, real: PatchedFile, at: int) -> None:
        self.changes.append(change)
        if at < len(self._steps):
            self._rehearsal.do(real.action())
        self._rehearsal.assume(real)
        self._clues.agreed_at[real.path] = at

    def _starts(self, real: PatchedFile, at: int) -> tuple[PatchedFile, PatchedFile] | None:
        """Give a file of the start state as it is, and as it would have to be for the steps to make
        the real one of it. None means that the difference cannot have been there."""
        clues, path = self._clues, real.path
        now, writers = self._rehearsal.file(path), clues.writers(path, at)
        if path in clues.agreed_at or self._seen.was_listed(path, min([*writers, at])) is False:
            return None
        was = self._start.file(path)
        if not writers:
            return (was, real) if was == now else None
        if any(restores_from_git(self._steps[each].action) for each in writers):
            return None
        if was.content is None and (origin := self._origin(now)):
            return origin, replace(real, path=origin.path)
        by_edits = all(clues.is_an_edit(path, each) for each in writers)
        text = self._seen.text_before(path, 0, real.text, at) if by_edits else None
        if not by_edits and was.text and now.text:
            text = undone(real.text, edits_between(was.text, now.text))
        return None if text is None else (was, replace(real, content=text.encode()))

    def _origin(self, moved: PatchedFile) -> PatchedFile | None:
        """Find the start state's file that the steps gave another name."""
        gone = (
            e for p, e in self._start.changed.items() if self._rehearsal.file(p).content is None
        )
        unseen = (each for each in gone if each.path not in self._clues.agreed_at)
        return next((e for e in unseen if e.content and e.content == moved.content), None)

    def _fits_in_a_step(self, file: PatchedFile) -> bool:
        """Only start files are withheld whole, and searched for secrets if they are binary."""
        is_secret = is_secret_by_name(file.path) or self._tree.is_private(file.path)
        return file.text is not None and len(file.text) <= _LARGEST_STEP and not is_secret

    def _differs(self, path: str) -> bool:
        return self._rehearsal.file(path) != self._tree.file(path)


def _shows(copy: Copy, file: PatchedFile) -> bool:
    if copy.text is None or file.text is None:
        return copy.text is None and file.content is None
    texts = (
        each if copy.exact else each.lstrip("\ufeff").strip() for each in (copy.text, file.text)
    )
    return len({*map(text_digest, texts)}) == 1


def _file_of(copy: Copy, was: PatchedFile, present: PatchedFile) -> PatchedFile:
    """What a copy does not show is taken from another version of the file."""
    like = present if was.content is None else was
    if (text := copy.text) is None:
        return PatchedFile(copy.path, None)
    if not copy.exact:
        text = text.rstrip("\r\n") + "\n" * (like.content or b"\n").endswith(b"\n")
    content = with_line_ends_of(like, text.encode(errors="replace"))
    return PatchedFile(copy.path, content, like.executable)
