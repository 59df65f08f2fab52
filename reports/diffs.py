"""Differences as a reader sees them. Whatever is left out for room, it is not what differs."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from typing import NamedTuple

from rich.cells import cell_len

from spanmend.explaining.lines import common_length, diff
from spanmend.text import count, printable

_CONTEXT, _MOST_TOKENS = 2, 3000
_TOKEN = re.compile(r"\w+|.", re.DOTALL)

Pieces = list[str]
"""A line in parts, of which every second one is marked as changed."""


class Line(NamedTuple):
    sign: str
    """`-`, `+` or a space."""
    text: str
    label: str | None = None
    """A line with a label, even an empty one, begins something. It is never left out."""

    def __str__(self) -> str:
        return self.sign + self.text


def lines_in(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def as_lines(text: str) -> list[Line]:
    return [Line(" ", line) for line in lines_in(text)]


def diff_texts(
    old: str,
    new: str,
    *,
    most: int,
    width: int,
    key: Callable[[str], Hashable] = str,
) -> list[str]:
    """Give the signed lines of a diff, abridged. Lines whose keys are equal count as equal."""
    return [
        *map(str, abridged(compared(as_lines(old), as_lines(new), key), most=most, width=width))
    ]


def compared(
    old: Sequence[Line], new: Sequence[Line], key: Callable[[str], Hashable] = str
) -> list[Line]:
    lines: list[Line] = []
    done = 0
    for hunk in diff(old, new, lambda line: (key(line.text), line.label is None)):
        lines += old[done : hunk.old.start]
        lines += [old[index]._replace(sign="-") for index in hunk.old]
        lines += [new[index]._replace(sign="+") for index in hunk.new]
        done = hunk.old.stop
    return [*lines, *old[done:]]


def abridged(lines: Sequence[Line], *, most: int, width: int) -> list[Line]:
    """Keep the changed lines and their neighbours, `most` of a kind in a row, each near `width`."""
    changed = {index for index, line in enumerate(lines) if line.sign != " "}
    near = {index + step for index in changed for step in range(-_CONTEXT, _CONTEXT + 1)}
    keeps, in_a_row = [], 0
    for index, line in enumerate(lines):
        begins = line.label is not None
        in_a_row = 1 if begins or not index or line.sign != lines[index - 1].sign else in_a_row + 1
        keeps.append(begins or (in_a_row <= most if index in changed else index in near))
    kept: list[Line] = []
    for (keep, sign), group in groupby(zip(keeps, lines, strict=True), lambda e: (e[0], e[1].sign)):
        run = [line for _, line in group]
        gap = count(len(run), "unchanged line" if sign == " " else "more line")
        kept += run if keep or len(run) == 1 else [Line(sign, f"[{gap}]")]
    pieces = marked([*map(str, kept)])
    return [
        line._replace(text=_shortened(parts, width + 1)[1:])
        for line, parts in zip(kept, pieces, strict=True)
    ]


def marked(lines: Sequence[str], margin: int = 1) -> list[Pieces]:
    """Mark the words in which removed lines differ from the added ones that follow them.

    Each line begins with its sign, and its first `margin` characters are not compared.
    """
    pieces = [[line] for line in lines]
    runs = [[*run] for _, run in groupby(range(len(lines)), lambda index: lines[index][0])]
    for old, new in pairwise(runs):
        if lines[old[0]][0] + lines[new[0]][0] != "-+":
            continue
        is_line_for_line = len(old) == len(new)
        for sides in (
            [([a], [b]) for a, b in zip(old, new, strict=False)]
            if is_line_for_line
            else [(old, new)]
        ):
            texts = ["\n".join(lines[index][margin:] for index in side) for side in sides]
            for side, parts in zip(sides, _differing(*texts), strict=True):
                for index, (first, *rest) in zip(side, _by_line(parts), strict=True):
                    pieces[index] = [lines[index][:margin] + first, *rest]
    return pieces


def with_carets(lines: Sequence[str], margin: int = 1) -> Iterator[str]:
    """For plain text: under each line with marks comes one that points at them, as in ndiff."""
    for parts in marked([printable(line).expandtabs(4) for line in lines], margin):
        yield "".join(parts)
        under = "".join(" ^"[index % 2] * cell_len(part) for index, part in enumerate(parts))
        if under.strip():
            yield f"?{under[1:].rstrip()}"


def _differing(old: str, new: str) -> list[Pieces]:
    """Texts that have little in common get no marks, since nearly all would be marked."""
    a, b = _TOKEN.findall(old), _TOKEN.findall(new)
    head = common_length(a, b)
    tail = common_length(a[head:][::-1], b[head:][::-1])
    middles = a[head : len(a) - tail], b[head : len(b) - tail]
    blocks = [(0, 0, head)]
    if max(map(len, middles)) <= _MOST_TOKENS:
        found = SequenceMatcher(None, *middles).get_matching_blocks()
        blocks += [
            (head + i, head + j, n) for i, j, n in found if "".join(middles[0][i : i + n]).strip()
        ]
    blocks.append((len(a) - tail, len(b) - tail, tail))
    if 3 * sum(len("".join(a[i : i + n])) for i, _, n in blocks) < min(len(old), len(new)):
        return [[old], [new]]
    cuts = [
        [edge for each in blocks for edge in (each[side], each[side] + each[2])] for side in (0, 1)
    ]
    return [
        ["".join(tokens[first:end]) for first, end in pairwise(edges)]
        for tokens, edges in zip((a, b), cuts, strict=True)
    ]


def _by_line(parts: Iterable[str]) -> list[Pieces]:
    lines: list[Pieces] = [[]]
    for index, part in enumerate(parts):
        first, *rest = part.split("\n")
        lines[-1].append(first)
        lines += [[""] * (index % 2) + [each] for each in rest]
    return lines


def _shortened(parts: Pieces, width: int) -> str:
    """The unmarked parts go first. They are cut alike on both sides, and so still line up."""
    if sum(map(len, parts)) <= width:
        return "".join(parts)
    room = (width // 2, width) if len(parts) > 1 else (width, width)
    text = "".join(_without_middle(part, room[index % 2]) for index, part in enumerate(parts))
    return _without_middle(text, 4 * width)


def _without_middle(text: str, length: int) -> str:
    half = length // 2
    return text if len(text) <= length + 10 else f"{text[:half]} [...] {text[-half:]}"
