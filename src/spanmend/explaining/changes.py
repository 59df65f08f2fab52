"""Changes to the end state, each of which moves one place in it towards a target."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from spanmend.cases.files import File, Files
from spanmend.environments.file_states import Workspace
from spanmend.errors import EnvironmentFailure
from spanmend.explaining.lines import Lines, lines_of, meet
from spanmend.records.explanation import TargetKind


@dataclass(frozen=True)
class Target:
    """A state that is known to do better than the end state."""

    kind: TargetKind
    files: Files
    """How it differs from the start state."""
    step: int = 0
    """An earlier state is the one after this step. The other kinds branch off at the start."""
    name: str | None = None
    may_change_tests: bool = False
    """It is the task's own solution."""


@dataclass(frozen=True)
class _OfAFile:
    path: str
    target: Target | None = field(default=None, compare=False, kw_only=True)


@dataclass(frozen=True)
class Region(_OfAFile):
    """Other lines in the place of those from index `at`."""

    at: int
    removed: Lines
    added: Lines
    target_at: int = field(default=0, compare=False)
    """Where the target has the added lines."""

    @property
    def old(self) -> range:
        return range(self.at, self.at + len(self.removed))

    @property
    def new(self) -> range:
        return range(self.target_at, self.target_at + len(self.added))


@dataclass(frozen=True)
class WholeFile(_OfAFile):
    file: File | None


@dataclass(frozen=True)
class Mode(_OfAFile):
    mode: int


Change = Region | WholeFile | Mode
Changes = tuple[Change, ...]


class DoesNotFit(EnvironmentFailure):
    """A file is not as a change expects it to be."""


def conflict(one: Change, other: Change) -> bool:
    if one.path != other.path:
        return False
    if isinstance(one, Region) and isinstance(other, Region):
        return meet(one.old, other.old)
    return {type(one), type(other)} != {Region, Mode}


def by_path(changes: Iterable[Change]) -> dict[str, list[Change]]:
    """Group changes by their files, and put both in order."""
    groups = defaultdict(list)
    for change in sorted(changes, key=_place):
        groups[change.path].append(change)
    return groups


def apply(
    changes: Iterable[Change], before: Callable[[str], File | None], workspace: Workspace
) -> Files:
    """Give the changed files. They count as just written, as if the user had changed them."""
    files = {}
    for path, own in by_path(changes).items():
        file = _changed(path, before(path), own, workspace)
        files[path] = file and replace(file, mtime_ns=None)
    return files


def _changed(
    path: str, file: File | None, changes: list[Change], workspace: Workspace
) -> File | None:
    if whole := [each.file for each in changes if isinstance(each, WholeFile)]:
        return whole[-1]
    if file is None:
        raise DoesNotFit(f"{path} is not there")
    mode = next((each.mode for each in changes if isinstance(each, Mode)), file.mode)
    if not (regions := [each for each in changes if isinstance(each, Region)]):
        return replace(file, mode=mode)
    lines = [*(lines_of(file, workspace) or ())]
    for region in reversed(regions):
        place = slice(region.old.start, region.old.stop)
        if _without_numbers(lines[place]) != _without_numbers(region.removed) or region.at > len(
            lines
        ):
            raise DoesNotFit(f"line {region.at + 1} of {path} was not the same")
        lines[place] = region.added
    return replace(workspace.new_file(b"".join(lines), mode), owner=file.owner)


def _without_numbers(lines: Iterable[bytes]) -> list[bytes]:
    """A line may hold a time or a process id, which differs from replay to replay."""
    return [re.sub(rb"\d+", b"0", line) for line in lines]


def _place(change: Change) -> tuple[str, int, int, int]:
    if isinstance(change, Region):
        return change.path, change.at, change.old.stop, change.target_at
    return change.path, -1, -1, -1
