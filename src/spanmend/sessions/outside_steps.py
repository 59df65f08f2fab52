"""Changes that no step of the agent's makes, and the steps that stand for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from spanmend.cases.actions import Command, Patch
from spanmend.cases.case import Author, Step
from spanmend.environments.shell.patched_files import PatchedFile
from spanmend.importers.harnesses.file_tools import edit_between

START = -1
"""The place of a change that was there from the start, as uncommitted work."""
_MOST_SEPARATE = 10


@dataclass(frozen=True)
class Change:
    """A place is the step of the agent's that follows the change, counted from 0."""

    step: Step
    place: int
    window: range = range(0)
    """The places that fit all that is known of its file."""
    file: PatchedFile | None = None
    """What it leaves, if it changes just one file."""
    starts: tuple[PatchedFile, PatchedFile] | None = None
    """If it may have been there from the start: the start state's file without it, and with it."""


def step_between(was: PatchedFile, now: PatchedFile, author: Author, time: float = 0) -> Step:
    action = now.action()
    if was.text and now.text is not None and was.executable == now.executable and not now.link:
        action = edit_between(now.path, was.text, now.text)
    elif isinstance(action, Command):
        action = Command(text=f"# {' '.join(now.path.split())}\n{action}")
    when = datetime.fromtimestamp(time, UTC) if time else None
    return Step(action=action, exit_code=0, author=author, time=when)


def start_files(changes: Sequence[Change]) -> dict[str, PatchedFile]:
    chosen = (each.starts[each.place == START] for each in changes if each.starts)
    return {file.path: file for file in chosen}


def in_order(steps: Sequence[Step], changes: Sequence[Change]) -> Iterator[Step]:
    """Many changes at one place become one patch, or each would leave a state to be judged."""
    for index in range(len(steps) + 1):
        own = [each for each in changes if each.place == index]
        files = (each.file for each in own if each.file and each.step.author != "tool")
        parts = {file.path: part for file in files if (part := _in_a_patch(file))}
        if len(parts) <= _MOST_SEPARATE:
            parts = {}
        joined = [each for each in own if each.file and each.file.path in parts]
        yield from (each.step for each in own if not (each.file and each.file.path in parts))
        if joined:
            patch = Patch(text=f"*** Begin Patch\n{''.join(parts.values())}*** End Patch")
            yield Step(action=patch, exit_code=0, author=joined[-1].step.author)
        yield from steps[index : index + 1]


def _in_a_patch(file: PatchedFile) -> str | None:
    """Such a patch has no modes and no links, and ends each line alike."""
    text, path = file.text or "", file.path
    if file.executable or file.link or not path.isprintable() or path != path.strip():
        return None
    if file.content is None:
        return f"*** Delete File: {path}\n"
    lines = "".join(f"+{line}\n" for line in text.split("\n")[:-1])
    return f"*** Add File: {path}\n{lines}" if text[-1:] == "\n" and "\r" not in text else None
