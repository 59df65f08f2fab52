"""Account for each way in which the files differ from what the agent's steps make of them.

The log's copies and the working tree show files as they really were. Where a rehearsal has one
otherwise, it held uncommitted work at the start, or the user changed it, or a step did not replay.
The first two are put into the case. The last is left as it is, so that the replay diverges, unless
all that is missing is a file's layout, or an installer's note of its packages.
"""

from collections.abc import Mapping
from dataclasses import replace

from spanmend.cases.case import Author, Step, text_digest
from spanmend.environments.shell.patched_files import PatchedFile
from spanmend.importers.harnesses.session import Copy, Session
from spanmend.redaction.secret_files import is_secret_by_name
from spanmend.sessions.clues import Clues
from spanmend.sessions.commands import only_looks, runs_tests
from spanmend.sessions.outside_steps import Outside, change
from spanmend.sessions.rehearsal import Rehearsal
from spanmend.sessions.sightings import Sightings
from spanmend.sessions.start_state import StartState, with_line_ends_of
from spanmend.sessions.working_tree import WorkingTree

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
        self._seen, self._tree, self._start, self._rehearsal = seen, tree, start, rehearsal
        self._steps, self._clues = session.case.steps, Clues(session, seen, tree, rehearsal)
        self._found_by_edits: dict[tuple[str, int], PatchedFile] = {}
        self.added: list[Outside] = []
        self.end_state: dict[str, str | None] = {}
        self.outputs: list[str] = []
        """Untracked files that commands wrote, and that come out otherwise each time."""
        self.differing: list[str] = []
        self.has_changed_the_start = False

    def run(self, moves: Mapping[int, Step]) -> None:
        """`moves` are the user's own uses of git, by the step that each precedes. Tests are run
        only where a file was written while they ran, as a snapshot is."""
        writing = {*map(self._clues.last_written_in, filter(self._differs, self._start.changed))}
        for index, step in enumerate((*self._steps, None)):
            if move := moves.get(index):
                self.added.append(Outside(index, move))
                self._rehearsal.do(move.action)
            for copy in self._seen.copies[index]:
                self._compare(copy)
            if step and (
                not only_looks(step.action) or (index in writing and runs_tests(step.action))
            ):
                self._take(index, step)
        self._compare_the_end()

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

    def _compare_the_end(self) -> None:
        tree, rehearsal = self._tree, self._rehearsal
        paths = sorted({*self._start.changed} | tree.own(rehearsal.written))
        for path in filter(self._differs, paths):
            self._account_by_its_time(tree.file(path), len(self._steps))
        compared = [path for path in paths if path not in self.outputs]
        self.differing = [*filter(self._differs, compared)]
        self.end_state = {
            file.path: file.digest
            for file in map(tree.file, compared)
            if not file.link and (file != self._start.file(file.path) or self._differs(file.path))
        }

    def _account(self, real: PatchedFile, at: int) -> None:
        """Account for a file that is known to have been so before a step, but not since when."""
        clues, path = self._clues, real.path
        command = clues.last_command(path, at)
        if (tool := clues.tool_that_wrote(real, at)) is not None:
            self._add(real, at, "tool", before=tool + 1)
        elif clues.has_a_suspect(path, at) or self._was_so_from_the_start(real, at):
            return
        elif command is None or clues.was_prompted(command, at):
            self._add(real, at, "user")

    def _account_by_its_time(self, real: PatchedFile, at: int) -> None:
        """Account for a file of the working tree, which tells when it was last written."""
        clues, path, is_gone = self._clues, real.path, real.content is None
        last, writers = clues.last_written_in(path), clues.writers(path, at)
        if (tool := clues.tool_that_wrote(real, at)) is not None:
            self._add(real, at, "tool", before=tool + 1)
        elif clues.is_an_output(path, at):
            self.outputs.append(path)
        elif clues.has_a_suspect(path, at):
            return
        elif (last < 0 or clues.was_stashed(path)) and not is_gone:
            self._was_so_from_the_start(real, at)
        elif is_gone:
            if last == len(self._steps) or not self._was_so_from_the_start(real, at):
                self._add(real, at, "user")
        elif writers and last <= writers[-1]:
            if clues.is_an_edit(path, writers[-1]) and not self._was_so_from_the_start(real, at):
                self._add_around_an_edit(real, writers[-1], at)
        elif clues.was_written_by_no_step(path) and not clues.went_otherwise(last):
            self._add(real, at, "user", before=min(last, at), time=self._tree.written_at(path))

    def _was_so_from_the_start(self, real: PatchedFile, at: int) -> bool:
        """Put the difference into the start state, unless the file has been seen without it."""
        clues, path, first = self._clues, real.path, real
        writers = clues.writers(path, at)
        if path in clues.agreed_at or not all(clues.is_an_edit(path, each) for each in writers):
            return False
        if writers:
            if (text := self._seen.text_before(path, 0, real.text, at)) is None:
                return False
            first = replace(real, content=text.encode())
        if self._seen.was_clean(path, min([*writers, at])):
            return False
        self._put_into_the_start(first, real, at)
        return True

    def _put_into_the_start(self, first: PatchedFile, real: PatchedFile, at: int) -> None:
        self._start.changed[real.path], self.has_changed_the_start = first, True
        self._go_on_with(real, at)

    def _add(
        self,
        real: PatchedFile,
        at: int,
        author: Author,
        *,
        before: int | None = None,
        time: float = 0,
    ) -> None:
        """Add a step that makes the file so. One that no step may hold is there from the start."""
        clues, path = self._clues, real.path
        if real.content and not self._fits_in_a_step(real):
            if not self._rehearsal.writers[path]:
                self._put_into_the_start(real, real, at)
            return
        earliest = max([clues.agreed_at.get(path, 0), *(n + 1 for n in clues.writers(path, at))])
        place = at if before is None else max(before, earliest)
        self.added.append(change(place, self._rehearsal.file(path), real, author, time))
        self._go_on_with(real, at)

    def _fits_in_a_step(self, file: PatchedFile) -> bool:
        """Only start files are withheld whole, and searched for secrets if they are binary."""
        is_secret = is_secret_by_name(file.path) or self._tree.is_private(file.path)
        return file.text is not None and len(file.text) <= _LARGEST_STEP and not is_secret

    def _add_around_an_edit(self, real: PatchedFile, edit: int, at: int) -> None:
        """The edit wrote the file last, so the user came before it, or a hook came with it."""
        text = self._seen.text_before(real.path, edit, real.text, at)
        if text is None or self._clues.agreed_at.get(real.path) == edit:
            self._add(real, at, "user", before=edit + 1)
        else:
            found = replace(real, content=text.encode())
            self.added.append(change(edit, self._found_by_edits[real.path, edit], found, "user"))
            self._go_on_with(real, at)

    def _go_on_with(self, real: PatchedFile, at: int) -> None:
        if at < len(self._steps):
            self._rehearsal.do(real.action())
        self._rehearsal.assume(real)
        self._clues.agreed_at[real.path] = at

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
