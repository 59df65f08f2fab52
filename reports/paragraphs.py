"""The pieces in which an explanation is shown: paragraphs, each with some lines under it."""

import re
from typing import NamedTuple

from spanmend.reports.diffs import lines_in

LINE_SHOWN = 160
_WORDS_SHOWN = 400


class Paragraph(NamedTuple):
    text: str
    lines: tuple[str, ...] = ()
    """Each begins with `-` or `+` if it is to be removed or added, and otherwise with a space."""


def words(text: str) -> str:
    """Give what someone said on one line, without its code and, if it is long, its middle."""
    prose = re.sub(r"```.*?```", "[code]", text, flags=re.DOTALL)
    if len(said := " ".join(prose.split())) <= _WORDS_SHOWN:
        return said
    head, tail = said[: _WORDS_SHOWN // 2], said[-_WORDS_SHOWN // 2 :]
    return f"{head.rpartition(' ')[0]} [...] {tail.partition(' ')[2]}"


def quoted(text: str, most: int, length: int = LINE_SHOWN) -> tuple[str, ...]:
    lines = some_lines(text, most)
    return tuple(f" {each[:length]}{'...' * (len(each) > length)}" for each in lines)


def some_lines(text: str, most: int) -> list[str]:
    lines = lines_in(text)
    return lines if len(lines) <= most + 1 else [*lines[:most], f"[{len(lines) - most} more lines]"]
