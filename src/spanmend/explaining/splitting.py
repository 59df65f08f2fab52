"""Split the changes of a least set, down to lines, for as long as that leaves less to change."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from itertools import pairwise

from spanmend.execution.history import History
from spanmend.explaining.blocks import body, is_code, middle, stands_alone
from spanmend.explaining.changes import Change, Changes, Region, WholeFile
from spanmend.explaining.lines import Lines, diff, is_cosmetic, lines_of, loosely
from spanmend.explaining.reduction import Expect, Works, reduce

_SMALL = 12
"""A region with more lines is searched further even if each of its parts is needed."""
_SIMILAR = 0.6
_MOST_PAIRS, _LONGEST_COMPARED = 2500, 200

_Cut = tuple[int, int]
"""So many removed lines, and so many added ones, lie before it."""


def reduce_and_split(
    changes: Sequence[Change], works: Works[Change], expect: Expect[Change], history: History
) -> Changes:
    kept = reduce(changes, works, expect)
    pending = [*kept]
    while pending:
        change = pending.pop()
        others = tuple(each for each in kept if each is not change)
        beside = partial(_with, works, others), partial(_expect_with, expect, others)
        if finer := _finer(change, *beside, history):
            kept = others + finer
            pending += finer
    return reduce(kept, works, expect)


def _with(works: Works[Change], others: Changes, some: Changes) -> bool | None:
    return works(others + some)


def _expect_with(expect: Expect[Change], others: Changes, coming: Iterable[Changes]) -> None:
    expect(others + some for some in coming)


def _finer(
    change: Change, works: Works[Change], expect: Expect[Change], history: History
) -> Changes:
    """Give parts of a change that do as well, or none if it is best left whole."""
    file = lines_of(history.file(change.path, history.steps), history.workspace) or ()
    if isinstance(change, WholeFile) and change.file is None:
        whole = Region(change.path, 0, file, (), target=change.target)
        return _one_of(_parts(whole, file) or _inside(whole), works, expect)
    if not isinstance(change, Region):
        return ()
    if not (parts := _parts(change, file)):
        return _one_of(_inside(change), works, expect)
    needed = reduce(parts, works, expect)
    is_large = max(len(change.removed), len(change.added)) > _SMALL
    return needed if len(needed) < len(parts) or is_large else ()


def _one_of(parts: Changes, works: Works[Change], expect: Expect[Change]) -> Changes:
    expect((each,) for each in parts)
    return next(((each,) for each in parts if works((each,))), ())


def _inside(region: Region) -> Changes:
    """Of a single block that is to go, give the two halves of its body."""
    if region.added or not (inside := body(region.removed)):
        return ()
    inner = _piece(region, (inside.start, 0), (inside.stop, 0))
    if (at := middle(inner.removed)) is None:
        return _inside(inner)
    return _piece(inner, (0, 0), (at, 0)), _piece(inner, (at, 0), (len(inside), 0))


def _parts(region: Region, file: Lines) -> Changes:
    """Give parts that together make the same change, the unlikelier ones first; or none.

    No cut tears a block apart. But where the region itself does, that may be the very fault.
    """

    def is_whole(each: Region) -> bool:
        return stands_alone(each.removed, each.added, file, each.old.stop)

    first, last = (0, 0), (len(region.removed), len(region.added))
    enough = all if is_whole(region) else any
    cuts = {
        cut
        for cut in _cuts(region)
        if enough(is_whole(_piece(region, *ends)) for ends in ((first, cut), (cut, last)))
    }
    parts = [_piece(region, *ends) for ends in pairwise(sorted({first, *cuts, last}))]
    parts = [_trimmed(each) for each in parts if each.removed != each.added]
    parts.sort(key=lambda each: not is_cosmetic(each.removed, each.added))
    return (*parts,) if len(parts) > 1 else ()


def _piece(region: Region, start: _Cut, end: _Cut) -> Region:
    (i, k), (j, m) = start, end
    removed, added = region.removed[i:j], region.added[k:m]
    return replace(
        region, at=region.at + i, removed=removed, added=added, target_at=region.target_at + k
    )


def _trimmed(region: Region) -> Region:
    """Leave out the lines at its ends that stay as they are."""
    hunks = diff(region.removed, region.added)
    (old, new), (last_old, last_new) = hunks[0], hunks[-1]
    return _piece(region, (old.start, new.start), (last_old.stop, last_new.stop))


def _cuts(region: Region) -> list[_Cut]:
    removed, added = region.removed, region.added
    if not (removed and added):
        at = middle(removed or added)
        return [] if at is None else [(at, 0) if removed else (0, at)]
    if any(map(is_code, added)) and not any(map(is_code, removed)):
        return [(len(removed), 0)]  # a comment may only happen to stand where lines are lacking
    ends = {(0, 0), (len(removed), len(added))}
    hunks = diff(removed, added, loosely)
    around = {cut for old, new in hunks for cut in ((old.start, new.start), (old.stop, new.stop))}
    if around - ends:  # some lines differ only in their format
        return [*around]
    if len(removed) == len(added):
        half = len(removed) // 2
        return [(half, half)]
    return next(([(i, k), (i + 1, k + 1)] for i, k in _most_alike(removed, added)), [])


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
