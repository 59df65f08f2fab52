"""Steps that stand for changes which no call of the agent's made."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from spanmend.cases.actions import Command, Patch
from spanmend.cases.case import Author, Step
from spanmend.environments.shell.patched_files import PatchedFile
from spanmend.importers.harnesses.file_tools import edit_between

_MOST_SEPARATE = 10


class Outside(NamedTuple):
    before: int
    """The step of the agent's that follows it, counted from 0."""
    step: Step
    file: PatchedFile | None = None
    """What it leaves, if it changes just one file."""


def change(
    before: int, was: PatchedFile, now: PatchedFile, author: Author, time: float = 0
) -> Outside:
    action = now.action()
    if was.text and now.text is not None and was.executable == now.executable and not now.link:
        action = edit_between(now.path, was.text, now.text)
    elif isinstance(action, Command):
        action = Command(text=f"# {' '.join(now.path.split())}\n{action}")
    when = datetime.fromtimestamp(time, UTC) if time else None
    return Outside(before, Step(action=action, exit_code=0, author=author, time=when), now)


def in_order(steps: Sequence[Step], added: Sequence[Outside]) -> Iterator[Step]:
    """Many changes at one place become one patch, or each would leave a state to be judged."""
    for index in range(len(steps) + 1):
        own = [each for each in added if each.before == index]
        files = (each.file for each in own if each.file and each.step.author == "user")
        parts = {file.path: part for file in files if (part := _in_a_patch(file))}
        if len(parts) <= _MOST_SEPARATE:
            parts = {}
        yield from (each.step for each in own if not (each.file and each.file.path in parts))
        if parts:
            patch = Patch(text=f"*** Begin Patch\n{''.join(parts.values())}*** End Patch")
            yield Step(action=patch, exit_code=0, author="user")
        yield from steps[index : index + 1]


def _in_a_patch(file: PatchedFile) -> str | None:
    """Such a patch has no modes and no links, and ends each line alike."""
    text = file.text or ""
    if (
        file.executable
        or file.link
        or not file.path.isprintable()
        or file.path != file.path.strip()
    ):
        return None
    if file.content is None:
        return f"*** Delete File: {file.path}\n"
    lines = "".join(f"+{line}\n" for line in text.split("\n")[:-1])
    return f"*** Add File: {file.path}\n{lines}" if text[-1:] == "\n" and "\r" not in text else None
