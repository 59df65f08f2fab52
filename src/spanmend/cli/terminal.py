"""What the terminal shows. Text from logs goes through `_plain`, so it is never markup."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from spanmend.reports.case_view import DETAILS, CaseView
from spanmend.reports.diffs import Pieces, marked
from spanmend.reports.paragraphs import Paragraph, some_lines
from spanmend.reports.repair_view import MARGIN
from spanmend.text import printable

_NUMBER = re.compile(r"[-$\d.%]+|None|n/a")
_DIFF_STYLES = {"-": "red", "+": "green", " ": "dim"}
_WIDTH_IN_A_PIPE, _CHECK_LINES = 160, 20
_most_columns = ContextVar("most_columns", default=0)


@contextmanager
def wrapped_at(columns: int) -> Iterator[None]:
    """Keep sentences and tables within this width, also in a pipe or on a wider terminal."""
    token = _most_columns.set(columns)
    try:
        yield
    finally:
        _most_columns.reset(token)


def _console() -> Console:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_PIPE
    if columns := _most_columns.get():
        console.width = min(console.width, columns)
    return console


def _wraps(console: Console) -> bool:
    """A pipe gets each sentence on one line, where a program can find it."""
    return console.is_terminal or bool(_most_columns.get())


def _plain(value: object, style: str = "") -> Text:
    return Text(printable(value), style=style)


def say(line: object = "") -> None:
    _console().print(_plain(line), soft_wrap=True)


def print_json(value: object) -> None:
    """On one line. JSON has no NaN or infinity, so those are null."""
    text = json.dumps(value, default=lambda v: float(v) if isinstance(v, Decimal) else str(v))
    print(json.dumps(json.loads(text, parse_constant=lambda nan: None)))


def complain(message: str) -> None:
    Console(stderr=True).print(Text("error: ", "bold red") + _plain(message), soft_wrap=True)


def warn(message: str) -> None:
    Console(stderr=True).print(Text("warning: ", "yellow") + _plain(message), soft_wrap=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    listed = list(rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, heading in enumerate(headings):
        numeric = all(_NUMBER.fullmatch(str(row[index])) for row in listed)
        table.add_column(_plain(heading), justify="right" if numeric else "left", overflow="fold")
    for row in listed:
        table.add_row(*(_plain("" if cell is None else cell) for cell in row))
    _console().print(table)


def print_patch(patch: bytes) -> None:
    """A file or a pipe gets every byte. A terminal gets nothing that could steer it."""
    if sys.stdout.isatty():
        sys.stdout.write(printable(patch.decode(errors="backslashreplace")))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(patch)


def _diff_line(pieces: Pieces) -> Text:
    parts = (_plain(part, "reverse" * (index % 2)) for index, part in enumerate(pieces))
    return Text.assemble(*parts, style=_DIFF_STYLES[pieces[0][0]])


def _print_paragraph(paragraph: Paragraph) -> None:
    console = _console()
    console.print(_plain(paragraph.text), soft_wrap=not _wraps(console))
    for pieces in marked(paragraph.lines):
        console.print(Text("  ") + _diff_line(pieces), soft_wrap=True)


def print_paragraphs(paragraphs: Iterable[Paragraph]) -> None:
    for paragraph in paragraphs:
        say()
        _print_paragraph(paragraph)


def print_case(view: CaseView, *, facts: bool = True, details: bool = False) -> None:
    console = _console()
    console.print(_plain(f"{view.id}: {view.headline}", "bold"), soft_wrap=not _wraps(console))
    if facts:
        command = "\n       ".join(some_lines(view.check or "none", _CHECK_LINES))
        console.print(Text("check: ", "bold") + _plain(command), "", sep="\n", soft_wrap=True)
    for index, paragraph in enumerate(view.paragraphs):
        if index > 1 or (index and view.paragraphs[0].lines):
            console.print()
        _print_paragraph(paragraph)
    if view.diff:
        console.print()
    for pieces in marked(view.diff, MARGIN):
        console.print(_diff_line(pieces), soft_wrap=True)
    for attempt in view.trail:
        console.print(Text("\n") + _plain(attempt.heading, "bold"), soft_wrap=True)
        if attempt.transcript:
            console.print(_plain(attempt.transcript), soft_wrap=True)
    if facts and (shown := [e for e in view.facts if details or e[0] not in DETAILS]):
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="bold", no_wrap=True)
        grid.add_column(overflow="fold")
        for name, fact in shown:
            grid.add_row(_plain(name), _plain(fact))
        console.print()
        console.print(grid)
