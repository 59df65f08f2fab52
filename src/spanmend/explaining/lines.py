"""Files as lines, and their differences."""

import io
from collections.abc import Callable, Hashable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple, TypeVar

from spanmend.cases.files import File
from spanmend.environments.file_states import Workspace

T = TypeVar("T")
Lines = tuple[bytes, ...]
"""Each with its own ending, so that joining them gives the file back."""
LineKey = Callable[[bytes], bytes]

_LARGEST_TEXT = 16 * 1024**2
_MOST_LINES_TO_ALIGN = 20_000
_ONE_QUOTE = bytes.maketrans(b"'", b'"')


class Hunk(NamedTuple):
    """The lines `old` of one file stand where the other has the lines `new`."""

    old: range
    new: range


def lines_of(file: File | None, workspace: Workspace) -> Lines | None:
    """None means that it is no text file: it is missing, binary, very large, a link or a folder."""
    if not (file and file.is_plain) or file.size > _LARGEST_TEXT:
        return None
    return None if b"\0" in (content := workspace.content(file)) else split_lines(content)


def split_lines(content: bytes) -> Lines:
    return tuple(io.BytesIO(content))


def part(lines: Lines, which: range) -> Lines:
    return lines[which.start : which.stop]


def exactly(line: T) -> T:
    return line


def loosely(line: bytes) -> bytes:
    """Drop what a formatter changes in a line: spaces, its ending, and the kind of its quotes."""
    return line.translate(_ONE_QUOTE, b" \t\r\n")


def is_cosmetic(old: Lines, new: Lines) -> bool:
    return loosely(b"".join(old)) == loosely(b"".join(new))


def diff(old: Sequence[T], new: Sequence[T], key: Callable[[T], Hashable] = exactly) -> list[Hunk]:
    a, b = [*map(key, old)], [*map(key, new)]
    head = common_length(a, b)
    tail = common_length(a[head:][::-1], b[head:][::-1])
    a, b = a[head : len(a) - tail], b[head : len(b) - tail]
    if max(len(a), len(b)) > _MOST_LINES_TO_ALIGN:
        return [Hunk(range(head, head + len(a)), range(head, head + len(b)))]
    return [
        Hunk(range(head + i, head + j), range(head + k, head + m))
        for how, i, j, k, m in SequenceMatcher(None, a, b).get_opcodes()
        if how != "equal"
    ]


def meet(one: range, other: range) -> bool:
    """Say whether two runs of lines overlap. An empty one is a gap, and meets its neighbours."""
    if one and other:
        return one.start < other.stop and other.start < one.stop
    return one.start <= other.stop and other.start <= one.stop


def common_length(a: Sequence[object], b: Sequence[object]) -> int:
    """Count the items with which both begin."""
    pairs = enumerate(zip(a, b, strict=False))
    return next((n for n, (x, y) in pairs if x != y), min(len(a), len(b)))
