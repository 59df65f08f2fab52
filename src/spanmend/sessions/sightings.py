"""What a log shows of the project's files between its steps."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from spanmend.cases.actions import FileEdit
from spanmend.cases.case import Step
from spanmend.importers.harnesses.session import Copy, Session
from spanmend.importers.harnesses.shell_text import split_words
from spanmend.sessions.commands import calls_in, only_looks
from spanmend.sessions.edits import edits_of, edits_of_hunks, undone
from spanmend.sessions.start_state import StartState, blob_id
from spanmend.sessions.working_tree import WorkingTree

_PRINTS_A_FILE = re.compile(
    r"""(?:cd (\S+) (?:\|\| exit\n|&& ))?"""
    r"""(?:cat|sed -n ['"]?1,(\d{1,9})p['"]?) ([^\s$`~*?{<>|;&]+)"""
)


_STATUS = re.compile(r"git status(?: -(?!u)\S+)*")
_CHANGES_THE_STATUS = re.compile("git (?:commit|stash|checkout|reset|restore)")
_OF_THE_WORKING_TREE = re.compile(
    r"git (?:status.*|log(?!.* -p).*|diff(?: HEAD| --| (?!\S*\.\.)[^-\s]*[./]\S*)*)"
)
_A_DIFF = re.compile(
    r"^index \w+\.\.(\w+).*\n--- .*\n\+\+\+ b/(.*)\n((?:[-+ @].*\n)+)", re.MULTILINE
)


class Sightings:
    """Paths are relative to the workdir, and steps are counted from 0."""

    def __init__(
        self, session: Session, workdir: str, tree: WorkingTree, start: StartState
    ) -> None:
        self._steps, self._tree = session.case.steps, tree

        def relative(path: str) -> str:
            return posixpath.relpath(posixpath.join(workdir, path), workdir)

        printed = (
            copy
            for each in enumerate(self._steps)
            for copy in (*_printed(*each), *_in_a_diff(*each, start))
        )
        copies = [replace(each, path=relative(each.path)) for each in (*printed, *session.copies)]
        edits = [
            (n, relative(e.path), e) for n, s in enumerate(self._steps) for e in edits_of(s.action)
        ]
        paths = {*(each.path for each in copies), *(path for _, path, _ in edits)}
        own = tree.own(path for path in paths if "\0" not in path and not path.startswith(".."))
        self.copies: dict[int, list[Copy]] = defaultdict(list)
        """By the step before which they were seen."""
        for copy in (each for each in copies if each.path in own):
            self.copies[copy.after].append(copy)
        self.edits: dict[str, dict[int, list[FileEdit]]] = defaultdict(dict)
        """By their file, and then by their step."""
        for index, path, edit in (each for each in edits if each[1] in own):
            self.edits[path].setdefault(index, []).append(edit)

    def text_before(self, path: str, step: int, text: str | None, seen_at: int) -> str | None:
        """Take back the edits from a step on, from a text that the file had before a later one."""
        between = (own for index, own in self.edits[path].items() if step <= index < seen_at)
        return undone(text, (edit for own in between for edit in own))

    def inferred(self, step: int) -> Iterator[Copy]:
        """Work out what an edit found, from the next copies of its files or the working tree."""
        for path in [path for path, own in self.edits.items() if step in own]:
            later = (
                c
                for n in sorted(self.copies)
                for c in self.copies[n]
                if n > step and c.path == path
            )
            copy = next(later, None) or Copy(len(self._steps), path, self._tree.file(path).text)
            whole = copy.text and copy.text + "\n" * (not copy.exact and copy.text[-1] != "\n")
            if (text := self.text_before(path, step, whole, copy.after)) is not None:
                yield Copy(step, path, text)

    def was_listed(self, path: str, before: int) -> bool | None:
        """Say whether a `git status` before that step showed uncommitted work in the file. None
        means that none was run before the agent's first commit or the like."""
        for step in self._steps[:before] if path.isascii() else ():
            calls = [*map(str, calls_in(step.action))]
            if any(map(_CHANGES_THE_STATUS.match, calls)):
                break
            is_whole = step.exit_code == 0 and not re.search(r"(?<!\|)\|(?!\|)|>", str(step.action))
            if is_whole and step.output is not None and any(map(_STATUS.fullmatch, calls)):
                return _names(step.output, path)
        return None


def _names(output: str, path: str) -> bool:
    """git gives a new folder in place of the files in it."""
    *folders, name = path.split("/")
    return name in output or any(re.search(rf"(?m){re.escape(each)}/$", output) for each in folders)


def _printed(index: int, step: Step) -> Iterator[Copy]:
    found = _PRINTS_A_FILE.fullmatch(str(step.action)) if step.action.kind == "command" else None
    if found and step.exit_code == 0 and step.output and "\ufffd" not in step.output:
        folder, path = ("".join(split_words(each or "")) for each in found.group(1, 3))
        if not found[2] or step.output.count("\n") + 3 < int(found[2]):
            yield Copy(index, posixpath.join(folder, path), step.output, exact=False)


def _in_a_diff(index: int, step: Step, start: StartState) -> Iterator[Copy]:
    """`git diff` gives the id of each file as it is, which tells whether it was rebuilt rightly."""
    calls = [str(each) for each in calls_in(step.action) if each.words[:1] == ("git",)]
    if only_looks(step.action) and all(map(_OF_THE_WORKING_TREE.fullmatch, calls)) and calls:
        for id, path, hunks in _A_DIFF.findall(f"{step.output or ''}\n"):
            text = start.file(path).text or "" if path in start.changed else ""
            for edit in edits_of_hunks(path, hunks.split("\n")[:-1]):
                text = text.replace(edit.old, edit.new, 1)
            if text and blob_id(text.encode(), start.committed.get(path)).startswith(id):
                yield Copy(index, path, text)
