"""Differences as a reader sees them. Whatever is left out for room, it is not what differs."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from rich.cells import cell_len

from spanmend.explaining.lines import common_length, diff
from spanmend.text import count, printable

_CONTEXT, _MOST_TOKENS, _MOST_MARKS, _SHORT = 2, 1500, 6, 160
_TOKEN = re.compile(r"\w{1,24}|.", re.DOTALL)
_VISIBLY = str.maketrans(" \t", "·→")
NO_LINE_END = " [no newline at the end]"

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


def with_their_ends(old: str, new: str) -> tuple[str, str]:
    """Give two texts in which line ends show if they differ, and otherwise do not."""
    if old and new and old.endswith("\n") != new.endswith("\n"):
        old, new = (text if text.endswith("\n") else text + NO_LINE_END for text in (old, new))
    if all(text.count("\n") == text.count("\r\n") for text in (old, new)):
        return old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    return old, new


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


def abridged(
    lines: Sequence[Line], *, most: int, width: int, familiar: Collection[str] = ()
) -> list[Line]:
    """Keep the changed lines and their neighbours, `most` of a kind in a row.

    `width` is that of the longest stretch of a line that stays whole. `familiar` are lines that the
    reader knows from elsewhere, and can do without.
    """
    changed = (index for index, line in enumerate(lines) if line.sign != " ")
    near = {index + step for index in changed for step in range(-_CONTEXT, _CONTEXT + 1)}
    keeps = {index for index in near if 0 <= index < len(lines) and lines[index].sign == " "}
    keeps |= {index for index, line in enumerate(lines) if line.label is not None}
    keeps |= {*_most_telling(lines, most, familiar)}
    kept: list[Line] = []
    for (keep, sign), group in groupby(enumerate(lines), lambda e: (e[0] in keeps, e[1].sign)):
        run = [line for _, line in group]
        gap = count(len(run), "unchanged line" if sign == " " else "more line")
        kept += run if keep or len(run) == 1 else [Line(sign, f"[{gap}]")]
    pieces = marked([*map(str, kept)])
    return [
        line._replace(text=_shortened(parts, width)[1:])
        for line, parts in zip(kept, pieces, strict=True)
    ]


def _most_telling(lines: Sequence[Line], most: int, familiar: Collection[str]) -> Iterator[int]:
    """Of each run of changed lines, choose first those that are more than moved or indented."""
    known = {
        sign: {*map(str.strip, (*familiar, *(e.text for e in lines if e.sign not in (sign, " "))))}
        for sign in "-+"
    }
    begun = accumulate(line.label is not None for line in lines)
    runs = [(line.sign, number) for line, number in zip(lines, begun, strict=True)]
    for (sign, _), run in groupby(range(len(lines)), runs.__getitem__):
        if sign != " ":
            ranked = sorted((lines[index].text.strip() in known[sign], index) for index in run)
            yield from (index for _, index in ranked[:most])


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
    """Short texts that have little in common get no marks, since nearly all would be marked."""
    a, b = _TOKEN.findall(old), _TOKEN.findall(new)
    head = common_length(a, b)
    tail = common_length(a[head:][::-1], b[head:][::-1])
    blocks = [(0, 0, head)]
    for i, j, n in _matches(a[head : len(a) - tail], b[head : len(b) - tail]):
        blocks += [(head + i, head + j, n)] * bool("".join(a[head + i : head + i + n]).strip())
    blocks.append((len(a) - tail, len(b) - tail, tail))
    common = sum(len("".join(a[i : i + n])) for i, _, n in blocks)
    if 3 * common < min(len(old), len(new)) and max(map(len, f"{old}\n{new}".split("\n"))) < _SHORT:
        return [[old], [new]]
    cuts = [[at for each in blocks for at in (each[side], each[side] + each[2])] for side in (0, 1)]
    return [
        ["".join(tokens[first:end]) for first, end in pairwise(edges)]
        for tokens, edges in zip((a, b), cuts, strict=True)
    ]


def _matches(a: Sequence[str], b: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """Too many to align are compared place by place, if they are as many on both sides."""
    if max(len(a), len(b)) <= _MOST_TOKENS:
        yield from SequenceMatcher(None, a, b).get_matching_blocks()
    elif len(a) == len(b):
        for is_equal, run in groupby(range(len(a)), lambda index: a[index] == b[index]):
            places = [*run]
            yield from [(places[0], places[0], len(places))] * is_equal


def _by_line(parts: Iterable[str]) -> list[Pieces]:
    lines: list[Pieces] = [[]]
    for index, part in enumerate(parts):
        first, *rest = part.split("\n")
        lines[-1].append(first)
        lines += [[""] * (index % 2) + [each] for each in rest]
    return lines


def _shortened(parts: Pieces, width: int) -> str:
    """Each part is cut by itself, so two lines lose the same text and keep their differences."""
    marks = "".join(parts[1::2])
    if marks and not marks.strip(" \t"):
        parts = [part.translate(_VISIBLY) if n % 2 else part for n, part in enumerate(parts)]
    shown, half = parts[: 2 * _MOST_MARKS + 1], width // (4 if len(parts) > 1 else 2)
    if sum(map(len, parts)) <= 4 * width:
        shown = parts
    cut = (
        part if len(part) <= width + 10 else f"{part[:half]} [...] {part[-half:]}" for part in shown
    )
    return "".join(cut) + " [more differences]" * (len(shown) < len(parts))
