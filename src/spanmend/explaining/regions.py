"""Cut the difference between the end state and a target into changes, and say whose each is."""

from collections.abc import Iterator
from dataclasses import dataclass
from stat import S_IFMT

from spanmend.cases.files import File
from spanmend.execution.history import History
from spanmend.explaining.blocks import is_balanced, is_code, stands_alone
from spanmend.explaining.changes import Change, Changes, Mode, Region, Target, WholeFile
from spanmend.explaining.lines import (
    Hunk,
    LineKey,
    Lines,
    diff,
    exactly,
    is_cosmetic,
    lines_of,
    loosely,
    meet,
    part,
)
from spanmend.records.explanation import CauseKind

LARGEST_RESTORED = 32 * 1024**2
"""A larger file would not fit into a patch."""
_COMPARED = ("work", "test", "hook")
_MOST_JOINED, _NEAR = 20, 3


@dataclass(frozen=True)
class Difference:
    target: Target
    candidates: Changes
    """Those that may be causes."""
    of_tests: Changes
    """Those that may not, since removing or weakening a test mends nothing."""
    too_large: tuple[str, ...]


def difference(history: History, target: Target) -> Difference:
    role = history.workspace.role
    paths = [p for p in sorted({*history.versions, *target.files}) if role(p) in _COMPARED]
    history.read_start(paths)
    candidates, of_tests, too_large = [], [], []
    for path in paths:
        end, wanted = history.file(path, history.steps), file_of(target, path, history)
        if end == wanted:
            continue
        if wanted and wanted.size > LARGEST_RESTORED:
            too_large.append(path)
        elif _may_be_a_cause(history, path, target):
            candidates += changes_of(history, path, target)
        else:
            of_tests.append(WholeFile(path, wanted, target=target))
    return Difference(target, (*candidates,), (*of_tests,), (*too_large,))


def file_of(target: Target, path: str, history: History) -> File | None:
    return target.files[path] if path in target.files else history.file(path, 0)


def changes_of(history: History, path: str, target: Target) -> list[Change]:
    end, wanted = history.file(path, history.steps), file_of(target, path, history)
    if end and wanted and S_IFMT(end.mode) == S_IFMT(wanted.mode):
        mode: list[Change] = [Mode(path, wanted.mode, target=target)] * (end.mode != wanted.mode)
        if end.digest == wanted.digest:
            return mode
        base, old, new = _three_versions(history, path, target)
        if old is not None and new is not None:
            return mode + [
                Region(
                    path,
                    h.old.start,
                    part(old, h.old),
                    part(new, h.new),
                    h.new.start,
                    target=target,
                )
                for h in _in_whole_blocks([*_three_ways(base or (), old, new)], old, new)
            ]
    return [WholeFile(path, wanted, target=target)]


def kind_of(change: Change, history: History) -> CauseKind:
    """A change is `harmful` if only the agent changed its place, `missing` if only the target did,
    and `wrong` if both did."""
    path, target = change.path, change.target
    assert target
    if target.kind == "earlier_state":
        return "harmful"
    files = history.file(path, 0), history.file(path, history.steps), file_of(target, path, history)
    if isinstance(change, Region):
        base, old, new = (each or () for each in _three_versions(history, path, target))
        agents = _touches(diff(base, old, key_for(change)), change.old)
        targets = _touches(diff(base, new, key_for(change)), change.new)
    else:
        start, end, wanted = (e and e.mode if isinstance(change, Mode) else e for e in files)
        agents, targets = end != start, wanted != start
    return "missing" if not agents else "wrong" if targets else "harmful"


def key_for(region: Region) -> LineKey:
    """Reformatting a line is not changing it, unless its format is the very cause."""
    return exactly if is_cosmetic(region.removed, region.added) else loosely


def _may_be_a_cause(history: History, path: str, target: Target) -> bool:
    if (role := history.workspace.role(path)) == "work":
        return True
    start, end = history.file(path, 0), history.file(path, history.steps)
    if file_of(target, path, history) != start and target.kind != "earlier_state":
        return target.may_change_tests
    return role == "hook" or end is None  # it undoes the agent's hook, or brings a lost test back


def _three_versions(history: History, path: str, target: Target) -> list[Lines | None]:
    """Give the lines where the run and the target parted, at the run's end, and in the target."""
    files = (history.file(path, target.step), history.file(path, history.steps))
    return [lines_of(each, history.workspace) for each in (*files, file_of(target, path, history))]


def _touches(hunks: list[Hunk], place: range) -> bool:
    """Lines that are only put beside a hunk's own do not touch it."""
    return any(
        meet(hunk.new, place)
        if place or not hunk.new
        else hunk.new.start < place.start < hunk.new.stop
        for hunk in hunks
    )


def _in_whole_blocks(hunks: list[Hunk], old: Lines, new: Lines) -> list[Hunk]:
    """Join a hunk that opens a bracket or a string with those up to the one that closes it, and a
    hunk with its near neighbour if either tears a block apart, or if they only move lines."""

    def join(first: Hunk, last: Hunk) -> Hunk:
        return Hunk(range(first.old.start, last.old.stop), range(first.new.start, last.new.stop))

    def tears(hunk: Hunk) -> bool:
        return not stands_alone(part(old, hunk.old), part(new, hunk.new), old, hunk.old.stop)

    def swap(one: Hunk, other: Hunk) -> bool:
        pairs = ((one.old, other.new), (other.old, one.new))
        return any({*filter(is_code, part(old, a))} & {*part(new, b)} for a, b in pairs)

    joined: list[Hunk] = []
    at, was_torn = 0, False
    while at < len(hunks):
        wider = enumerate((join(hunks[at], last) for last in hunks[at : at + _MOST_JOINED]), 1)
        closed = ((n, e) for n, e in wider if is_balanced(part(old, e.old), part(new, e.new)))
        taken, hunk = next(closed, (1, hunks[at]))
        is_near = bool(joined) and hunk.old.start - joined[-1].old.stop <= _NEAR
        is_tied, was_torn = (
            is_near and (was_torn or tears(hunk) or swap(joined[-1], hunk)),
            tears(hunk),
        )
        joined.append(join(joined.pop(), hunk) if is_tied else hunk)
        at += taken
    return joined


def _three_ways(base: Lines, old: Lines, new: Lines) -> Iterator[Hunk]:
    """As in a merge, the agent's and the target's hunks stay apart unless they meet in the base."""
    hunks = [(each, side) for side, lines in enumerate((old, new)) for each in diff(base, lines)]
    hunks.sort(key=lambda each: (each[0].old.start, each[0].old.stop))
    shifts, index = [0, 0], 0
    while index < len(hunks):
        span = hunks[index][0].old
        starts = [span.start + shift for shift in shifts]
        while index < len(hunks) and meet(span, (hunk := hunks[index][0]).old):
            span = range(span.start, max(span.stop, hunk.old.stop))
            shifts[hunks[index][1]] += len(hunk.new) - len(hunk.old)
            index += 1
        a, b = (range(s, span.stop + shift) for s, shift in zip(starts, shifts, strict=True))
        for each in diff(part(old, a), part(new, b)):
            yield Hunk(
                *(
                    range(o.start + r.start, o.start + r.stop)
                    for o, r in zip((a, b), each, strict=True)
                )
            )
