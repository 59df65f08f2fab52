"""Notice start files that are really the end state."""

import posixpath
from pathlib import Path

from spanmend.cases.actions import FileEdit
from spanmend.cases.case import Case
from spanmend.sessions.edits import edits_of
from spanmend.text import name_some


def why_it_looks_like_the_end(case: Case, files: Path) -> str | None:
    """It does if some files are as their last edits left them, and none as its first found it."""
    workdir = getattr(case.environment, "workdir", None) or "/app"
    edits: dict[str, list[FileEdit]] = {}
    for edit in (edit for action in case.actions for edit in edits_of(action)):
        path = posixpath.relpath(posixpath.join(workdir, edit.path), workdir)
        edits.setdefault(path, []).append(edit)
    edited = []
    for path, (first, *later) in edits.items():
        if not (files / path).resolve().is_relative_to(files):
            continue
        text, last = _text(files / path), (first, *later)[-1]
        # An edit that only adds lines leaves what it looked for in place.
        rest = text.replace(first.new, "") if first.old in first.new else text
        if first.old and first.old in rest:
            return None
        if last.new and last.new in text and (first.old or last.old or last.new == text):
            edited.append(path)
    if not edited:
        return None
    return (
        f"--files {files} looks like the end state: it has the agent's own edits of "
        f"{name_some(edited)}. Give the files as they were before the first step. For a session "
        "of Claude Code or Codex, leave --files out and run this in the repository"
    )


def _text(file: Path) -> str:
    return file.read_text(errors="replace") if file.is_file() else ""
