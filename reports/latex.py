"""Text as LaTeX, and the macros for numbers that a paper quotes."""

import re
from typing import NamedTuple

from spanmend.reports.paper_tables import PaperTable
from spanmend.reports.tables import Table
from spanmend.text import printable

_LONGEST_CELL = 64
_WRAPPED_FROM = 32
_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "_&%#${}"},
    # In braces, these join no ligature and are no argument of the \\ that ends the row before.
    **{sign: f"{{{sign}}}" for sign in "[]*-,"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
}
# What pdflatex can set in any font encoding, with no package.
_SETTABLE = re.compile(r"[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")
_NUMBER = re.compile(r"[-<$\d.%]+|\[[-\d.%]+, [-\d.%]+\]|n/a|none")
_DIGITS = ("Zero", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")


class Macro(NamedTuple):
    name: str
    value: str


def escape(value: object) -> str:
    """A character that pdflatex cannot set is spelt as its code point. Long words may break."""
    words = (
        r"\allowbreak{}".join("".join(map(_escape_one, piece)) for piece in _pieces(word))
        for word in printable(value).split()
    )
    return " ".join(words)


def prose(text: str) -> str:
    """For our own captions, whose quotation marks are meant as such."""
    parts = text.split('"')
    quoted = (f"``{escape(part)}''" if i % 2 else escape(part) for i, part in enumerate(parts))
    return " ".join(quoted).replace(r"\textquotesingle{}", "'").strip()


def cell(value: object) -> str:
    if _NUMBER.fullmatch(text := str(value)):
        return re.sub(r"[%$<]", lambda sign: _ESCAPES[sign[0]], text).replace("[", "{[}")
    if len(text) > _LONGEST_CELL:
        text = f"{text[: _LONGEST_CELL // 2]}...{text[-_LONGEST_CELL // 2 :]}"
    return escape(text)


def column_kinds(table: Table) -> list[str]:
    """Each is `number`, `text` or `long`."""
    kinds = []
    for column in zip(*table.rows, strict=True):
        if all(_NUMBER.fullmatch(str(each)) for each in column):
            kinds.append("number")
        else:
            widths = (sum(1 if _SETTABLE.match(c) else 8 for c in str(each)) for each in column)
            kinds.append("long" if max(widths) > _WRAPPED_FROM else "text")
    return kinds


def macros_of(table: PaperTable, label: str) -> list[Macro]:
    """One for each cell, named for its run, table, row and column."""
    if table.recipe.use != "table":
        return []
    macros = []
    for row in table.rows:
        (_, key), *cells = table.cells(row).items()
        stem = (label and f"Run{label}") + _letters(f"{table.recipe.name} {key}")
        macros += [Macro(stem + _letters(column), value) for column, value in cells]
    return macros


def _letters(text: str) -> str:
    """A macro's name can hold nothing else."""
    words = re.findall(r"[A-Za-z]+|[0-9]", text)
    return "".join(_DIGITS[int(word)] if word.isdigit() else word.capitalize() for word in words)


def _pieces(word: str) -> list[str]:
    if len(word) <= 20 and word.isascii():
        return [word]
    return re.findall(r"[A-Za-z0-9]{1,16}[!-/:-@\[-`{-~]?|.", word)


def _escape_one(character: str) -> str:
    if not _SETTABLE.match(character):
        return f"{{\\scriptsize[U+{ord(character):04X}]}}"
    return _ESCAPES.get(character, character)
