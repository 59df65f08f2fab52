"""Keep what a log holds of the project's ignored files out of its case."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from spanmend.cases.actions import Command, FileEdit
from spanmend.cases.case import Step
from spanmend.environments.shell.programs import Reach, script_reach
from spanmend.environments.shell.workspace import is_kept_by_a_tool
from spanmend.importers.harnesses.shell_text import split_words
from spanmend.redaction.secret_files import is_secret_by_name
from spanmend.sessions.commands import calls_in
from spanmend.sessions.edits import edits_of
from spanmend.sessions.working_tree import WorkingTree

_QUOTES_A_FILE = re.compile(r"^([^\s:]{1,300}):\d*:?\S", re.MULTILINE)
"""So grep begins a line."""


def without_ignored_files(steps: Sequence[Step], workdir: str, tree: WorkingTree) -> Iterator[Step]:
    """An edit of such a file becomes a comment, unless the agent wrote the file whole and then used
    it in a command. An output that prints one is dropped."""

    def relative(path: str) -> str:
        return posixpath.relpath(posixpath.join(workdir, path or "."), workdir)

    edited = [[relative(edit.path) for edit in edits_of(step.action)] for step in steps]
    inside = {p for paths in edited for p in paths if tree.may_hold(p) and not p.startswith("..")}
    hidden = inside - tree.own(inside) - _scripts(steps, edited)
    entries = [each.removesuffix("/") for each in tree.repository.ignored_entries()]
    private = {e for e in entries if tree.may_hold(e) and not is_kept_by_a_tool(e)} | hidden
    endings = tuple(
        f"/{each.rpartition('/')[2]}" for each in private if not (tree.root / each).is_dir()
    )
    folders = tuple(f"{each}/" for each in private)

    def is_private(path: str) -> bool:
        """A command may have run in another folder, so a file's name is enough."""
        return f"/{path}".endswith(endings) or relative(path).startswith(folders)

    for step, paths in zip(steps, edited, strict=True):
        if paths and hidden.issuperset(paths):
            comment = f"# An edit of {' '.join(paths[0].split())}, which git ignores, is left out."
            yield step.model_copy(update={"action": Command(text=comment), "file_before": None})
        elif step.output and any(map(is_private, _shown_by(step))):
            yield step.model_copy(update={"output": None})
        else:
            yield step


def _scripts(steps: Sequence[Step], edited: Sequence[Sequence[str]]) -> set[str]:
    commands = [str(step.action) for step in steps if step.action.kind == "command"]
    first: dict[str, FileEdit] = {}
    for step, paths in zip(steps, edited, strict=True):
        for edit, path in zip(edits_of(step.action), paths, strict=True):
            first.setdefault(path, edit)
    whole = (path for path, edit in first.items() if not (edit.old or is_secret_by_name(path)))
    return {path for path in whole if any(path.rpartition("/")[2] in each for each in commands)}


def _shown_by(step: Step) -> Iterator[str]:
    folder = ""
    for call in map(str, calls_in(step.action)):
        name, *arguments = split_words(call) or [""]
        if name == "cd":
            folder = posixpath.join(folder, *arguments[:1])
        elif name not in ("ls", "wc", "test", "echo") and script_reach(call) == Reach.READS:
            yield from (posixpath.join(folder, each) for each in arguments)
    yield from _QUOTES_A_FILE.findall(step.output or "") if "grep" in str(step.action) else ()
