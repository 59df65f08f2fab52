"""Which steps last wrote a place in the end state, as `git blame` tells it of commits."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from spanmend.cases.files import File
from spanmend.execution.history import History
from spanmend.explaining.changes import Change, Mode, Region
from spanmend.explaining.lines import LineKey, Lines, diff, lines_of, loosely
from spanmend.explaining.regions import key_for

_Version = tuple[int, File | None]


@dataclass(frozen=True)
class Blame:
    steps: tuple[int, ...]
    first_written_by: tuple[int, ...] = ()
    """If the steps only brought back an earlier version, as `git stash pop` does."""


@dataclass(frozen=True)
class _Writers:
    """For each line the step that wrote it, and for each gap the step that emptied it; or 0."""

    lines: list[int]
    gaps: list[int]

    def after(self, step: int, old: Lines, new: Lines, key: LineKey) -> "_Writers":
        lines, gaps = [*self.lines], [*self.gaps]
        hunks = diff(old, new, key)
        before, now = Counter(map(key, old)), Counter(map(key, new))
        taken = ((key(old[n]), self.lines[n]) for hunk in hunks for n in hunk.old)
        moved = {
            line: writer for line, writer in taken if before[line] == now[line] == 1 and writer
        }
        for gone, written in reversed(hunks):
            lines[gone.start : gone.stop] = [moved.get(key(new[n]), step) for n in written]
            edges = [gaps[gone.start], *[0] * (len(written) - 1), gaps[gone.stop]]
            gaps[gone.start : gone.stop + 1] = edges if written else [step]
        return _Writers(lines, gaps)

    def of(self, region: Region, *, agents: bool) -> tuple[int, ...]:
        first, last = region.old.start, region.old.stop
        found = {*self.lines[first:last], *self.gaps[first + 1 : last]} - {0}
        if not found and (agents or first == last):
            found = {self.gaps[first], self.gaps[last]} - {0}
        if not found and agents:  # it wrote fewer lines than it replaced
            found = {*self.lines[max(0, first - 1) : last + 1]} - {0}
        return tuple(sorted(found))


def blame(change: Change, history: History, *, agents: bool) -> Blame:
    """`agents` says that the place is known to differ by the agent's doing."""
    assert change.target
    since = change.target.step if change.target.kind == "earlier_state" else 0
    versions = _versions(history, change.path, since)
    if not isinstance(change, Region):
        files = [each and each.mode if isinstance(change, Mode) else each for _, each in versions]
        changed = [
            step for (step, _), (a, b) in zip(versions[1:], pairwise(files), strict=True) if a != b
        ]
        return Blame((*changed[-1:],))

    def writers(versions: list[_Version], *, remembering: bool = False) -> tuple[int, ...]:
        return _writers(history, versions, key_for(change), remembering).of(change, agents=agents)

    ever = _versions(history, change.path, 0)
    first = writers(ever, remembering=True)
    return Blame(writers(versions), () if first == writers(ever) else first)


def lasting_writers(history: History, path: str) -> set[int]:
    """Give the steps that wrote or removed the lines in which a file ends up changed."""
    versions = _versions(history, path, 0)
    writers = _writers(history, versions, loosely, remembering=True)
    return {*writers.lines, *writers.gaps} - {0} or {versions[-1][0]}


def renamed_to(history: History, path: str) -> str | None:
    """Name the file that the step which removed this one made with the same content."""
    step, file = history.versions.get(path, [(0, None)])[-1]
    if file or not step or not (before := history.file(path, step - 1)) or not before.size:
        return None
    alike = (new for new, each in history.writes[step - 1].items() if each == before)
    return next((new for new in alike if not history.file(new, step - 1)), None)


def _versions(
    history: History, path: str, since: int, until: float = float("inf")
) -> list[_Version]:
    """List a file's versions from a step on. Those from before a rename are among them."""
    later = [each for each in history.versions.get(path, ()) if since < each[0] <= until]
    if later and history.file(path, since) is None:
        for source in _renamed_from(history, *later[0]):
            return _versions(history, source, since, later[0][0] - 1) + later
    return [(since, history.file(path, since)), *later]


def _renamed_from(history: History, step: int, file: File | None) -> Iterator[str]:
    gone = (path for path, each in history.writes[step - 1].items() if each is None)
    work = (path for path in gone if history.workspace.role(path) not in ("cache", "internal"))
    return (path for path in work if file and history.file(path, step - 1) == file)


def _writers(
    history: History, versions: list[_Version], key: LineKey, remembering: bool
) -> _Writers:
    """When `remembering`, a version that comes back keeps the writers that it had."""
    old = lines_of(versions[0][1], history.workspace) or ()
    writers = _Writers([0] * len(old), [0] * (len(old) + 1))
    earlier = {versions[0][1]: writers}
    for step, file in versions[1:]:
        new = lines_of(file, history.workspace) or ()
        is_back = remembering and file in earlier
        writers = earlier[file] if is_back else writers.after(step, old, new, key)
        earlier[file], old = writers, new
    return writers
