"""Split the changes of a least set, down to lines, for as long as that leaves less to change."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise

from spanmend.execution.history import History
from spanmend.explaining.changes import Change, Changes, Region, WholeFile
from spanmend.explaining.lines import Lines, diff, imbalance, is_cosmetic, lines_of, loosely
from spanmend.explaining.reduction import Works, reduce

_SMALL = 12
"""A region with more lines is searched further even if each of its parts is needed."""
_SIMILAR = 0.6
_MOST_PAIRS, _LONGEST_COMPARED = 2500, 200
_GOES_ON = (b")", b"]", b"}", b"else", b"elif", b"except", b"finally", b"fi\n", b"done", b"end\n")
_COMMENTS = (b"#", b"//")

_Cut = tuple[int, int]
"""So many removed lines, and so many added ones, lie before it."""


def reduce_and_split(changes: Sequence[Change], works: Works[Change], history: History) -> Changes:
    kept = reduce(changes, works)
    pending = [*kept]
    while pending:
        change = pending.pop()
        others = tuple(each for each in kept if each is not change)
        if not (parts := _parts(change, history)):
            continue

        def works_too(some: Changes, others: Changes = others) -> bool | None:
            return works(others + some)

        if works_too(parts):  # that is known already, unless a file was to go and is now emptied
            needed = reduce(parts, works_too)
            if len(needed) < len(parts) or _is_large(change):
                kept = others + needed
                pending += needed
    return reduce(kept, works)


def _is_large(change: Change) -> bool:
    return isinstance(change, Region) and max(len(change.removed), len(change.added)) > _SMALL


def _parts(change: Change, history: History) -> Changes:
    """Give parts that together make the same change, the unlikelier ones first; or none."""
    if isinstance(change, WholeFile) and change.file is None:
        lines = lines_of(history.file(change.path, history.steps), history.workspace) or ()
        change = Region(change.path, 0, lines, (), target=change.target)
    if not isinstance(region := change, Region):
        return ()
    whole = (cut for cut in _cuts(region) if _is_balanced(region, cut))
    cuts = sorted({(0, 0), *whole, (len(region.removed), len(region.added))})
    parts = [
        replace(
            region,
            at=region.at + i,
            removed=region.removed[i:j],
            added=region.added[k:m],
            target_at=region.target_at + k,
        )
        for (i, k), (j, m) in pairwise(cuts)
    ]
    parts.sort(key=lambda each: not is_cosmetic(each.removed, each.added))
    return tuple(each for each in parts if each.removed != each.added) if len(parts) > 1 else ()


def _is_balanced(region: Region, cut: _Cut) -> bool:
    """One side will do, since an open bracket may be the very fault."""
    i, k = cut
    sides = (region.removed[:i], region.added[:k]), (region.removed[i:], region.added[k:])
    return not all(any(imbalance(*side)) for side in sides)


def _cuts(region: Region) -> list[_Cut]:
    removed, added = region.removed, region.added
    if not added:
        return [(at, 0) for at in _middle(removed, anywhere=True)]
    if not removed:  # half of a new block is of use to nobody
        return [(0, at) for at in _middle(added, anywhere=False)]
    ends = {(0, 0), (len(removed), len(added))}
    hunks = diff(removed, added, loosely)
    around = {cut for old, new in hunks for cut in ((old.start, new.start), (old.stop, new.stop))}
    if around - ends:  # some lines differ only in their format
        return [*around]
    if len(removed) == len(added):
        return [(len(removed) // 2,) * 2]
    return next(([(i, k), (i + 1, k + 1)] for i, k in _most_alike(removed, added)), [])


def _middle(lines: Lines, *, anywhere: bool) -> list[int]:
    """Find the outermost place, nearest to the middle, at which a statement begins."""
    code = [n for n, line in enumerate(lines) if line.strip() and not _is_comment(line)]
    places = [
        (_indent(lines[at]), abs(2 * at - len(lines)), before + 1)
        for before, at in pairwise(code)
        if not lines[at].lstrip().startswith(_GOES_ON)
        and not lines[before].lstrip().startswith(b"@")
        and not lines[before].rstrip().endswith((b":", b"\\"))
        and (anywhere or _indent(lines[at]) <= _indent(lines[code[0]]))
    ]
    return [min(places)[2]] if places else []


def _most_alike(removed: Lines, added: Lines) -> Iterator[_Cut]:
    if len(removed) * len(added) > _MOST_PAIRS:
        yield (min(len(removed), len(added)) // 2,) * 2
        return
    likeness, i, k = max(
        (SequenceMatcher(None, _gist(old), _gist(new)).ratio(), -i, -k)
        for i, old in enumerate(removed)
        for k, new in enumerate(added)
    )
    if likeness >= _SIMILAR:
        yield -i, -k


def _gist(line: bytes) -> bytes:
    return loosely(line)[:_LONGEST_COMPARED]


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip())


def _is_comment(line: bytes) -> bool:
    return line.lstrip().startswith(_COMMENTS)
