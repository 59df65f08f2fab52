"""Files as parsed values: JSON, JSON Lines and YAML, packed or not; Parquet; scripts; zips."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from spanmend.errors import InputError
from spanmend.importers.archives import open_archive
from spanmend.importers.contents import UNREADABLE, Content, describe_unreadable, opened
from spanmend.importers.nesting import TOO_DEEP, nests_too_deeply
from spanmend.importers.parquet import is_parquet, rows_as_json
from spanmend.importers.protocol import Rejected
from spanmend.importers.yaml_text import load_yaml

MAX_LINES = 5_000_000
_JSON_LINES = (".jsonl", ".ndjson")
_YAML = (".yaml", ".yml")
_SHEBANG = re.compile(rb"(?:\xef\xbb\xbf)?#![^\n]*\b(?:ba|da)?sh\b")
_LINES_TO_SNIFF = 50


@dataclass(frozen=True)
class Script:
    text: str


@dataclass(frozen=True)
class Document:
    where: str
    value: Any = None
    problem: str = ""
    """Why it has no value."""
    is_line: bool = False
    cut_off: bool = False
    """It is the last line, and is not whole."""
    is_torn: bool = False
    """It is a line that begins as an event does, and that cannot be read."""
    size: int = 0
    """The length of a line, in bytes."""


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix


def read_documents(path: Path) -> Generator[Document | Rejected, None, None]:
    """Gives a file's values, and reads JSON Lines one line at a time.

    YAML is known by its suffix, and all else by its content too. A rejection is the last item.
    """
    found = False
    try:
        with opened(path) as content:
            for document in _documents(path, content):
                found = True
                yield document
    except UNREADABLE as error:
        yield Rejected(str(path), describe_unreadable(error))
        return
    if not found:
        yield Rejected(str(path), "the file is empty")


def read_value(path: Path) -> Any:
    """Of a file that holds one document. Raises InputError."""
    first, *others = islice(read_documents(path), 2)
    if isinstance(first, Rejected) or first.problem:
        raise InputError(f"{first.where}: {first.problem}")
    if others:
        raise InputError(f"{path}: it should hold one document, and holds several")
    if nests_too_deeply(first.value):
        raise InputError(f"{path}: {TOO_DEEP}")
    return first.value


def read_within(folder: Path, name: str) -> Any:
    """None if it cannot be read, or if its name or a link leads out of the folder."""
    with suppress(InputError, OSError, ValueError, RuntimeError):
        path = (folder / name).resolve()
        if path.is_relative_to(folder.resolve()) and path.is_file():
            return read_value(path)
    return None


def _documents(path: Path, content: Content) -> Iterator[Document]:
    where, suffix = str(path), suffix_of(path)
    if archive := open_archive(path, content):
        yield Document(where, archive)
        return
    if is_parquet(content):
        for number, row in enumerate(rows_as_json(content), 1):
            yield _line(f"{where}, row {number}", row.encode())
        return
    content.require_text()
    if not any(content.lines()):
        return
    if suffix in (".sh", ".bash") or _SHEBANG.match(content.head()):
        yield Document(where, Script(content.text(whole=True)))
    elif suffix == ".md":
        yield Document(where, content.text(whole=False))
    elif suffix in _YAML:
        yield from _yaml(where, content.text(whole=True))
    else:
        yield from _json(where, suffix, content)


def _yaml(where: str, text: str) -> list[Document]:
    try:
        values = load_yaml(text)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        return [Document(where, problem=_describe_malformed(error))]
    if len(values) == 1:
        return [Document(where, values[0])]
    return [Document(f"{where}, document {n}", value) for n, value in enumerate(values, 1)]


def _json(where: str, suffix: str, content: Content) -> Iterator[Document]:
    """A file is read whole only if it may be one value. As one text, a log takes up to four times
    its size, since a single emoji makes Python keep every character in four bytes."""
    is_one_line = sum(1 for _ in islice(content.lines(), 2)) == 1
    if is_one_line or _first_line_goes_on(content) or not _is_json_lines(suffix, content):
        try:
            yield Document(where, _load_json(content.text(whole=False)), is_line=is_one_line)
            return
        except (ValueError, RecursionError) as error:
            if not _is_json_lines(suffix, content):
                yield Document(where, problem=_describe_malformed(error))
                return
    if sum(chunk.count(b"\n") for chunk in content.chunks()) > MAX_LINES:
        raise ValueError(f"it has more than {MAX_LINES:,} lines; split it")
    lines = content.lines()
    current = next(lines, None)
    while current:
        (number, line), current = current, next(lines, None)
        yield _line(f"{where}, line {number}", line, last=current is None)


def _first_line_goes_on(content: Content) -> bool:
    """Tells whether the first line is the start of a JSON value that the next line continues."""
    try:
        json.loads(_text_of(next(content.lines())[1]))
    except (ValueError, RecursionError) as error:
        return isinstance(error, json.JSONDecodeError) and error.pos == len(error.doc)
    return False


def _is_json_lines(suffix: str, content: Content) -> bool:
    """A harness that writes events to a terminal mixes its own remarks in with them."""
    if next(content.lines())[1].strip() in (b"{", b"["):
        return False
    return suffix in _JSON_LINES or any(
        line.startswith(b"{") and not _line("", line).problem
        for _, line in islice(content.lines(), _LINES_TO_SNIFF)
    )


def _line(where: str, line: bytes, *, last: bool = False) -> Document:
    try:
        return Document(where, _load_json(_text_of(line)), is_line=True, size=len(line))
    except (ValueError, RecursionError) as error:
        is_object = line.lstrip().startswith(b"{")
        cut_off = last and is_object and isinstance(error, json.JSONDecodeError)
        problem = _describe_malformed(error)
        return Document(where, problem=problem, is_line=True, cut_off=cut_off, is_torn=is_object)


def _text_of(line: bytes) -> str:
    # Not final: a crash can stop the last line in the middle of a character.
    return codecs.utf_8_decode(line, "strict", False)[0]


def _load_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        repeated = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"{repeated}: this field is given twice")
    return fields


def _describe_malformed(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        at = f"line {error.lineno}, " if "\n" in error.doc.strip() else ""
        problem = f"not valid JSON at {at}column {error.colno}: {error.msg}"
        if error.msg.startswith("Unterminated") or not error.doc[error.pos :].strip():
            fields = re.findall(r'"(\w{1,40})"\s*:', error.doc[-100_000:])
            return f"{problem}. It looks truncated" + (
                f" at the field {fields[-1]}" if fields else ""
            )
        return problem
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        return f"not valid YAML at line {mark.line + 1}, column {mark.column + 1}: {error.problem}"
    return TOO_DEEP if isinstance(error, RecursionError) else str(error)
