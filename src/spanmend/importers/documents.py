"""Files as parsed values: JSON, JSON Lines and YAML, gzipped or not; scripts; and zip files."""

import codecs
import gzip
import io
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from spanmend.errors import InputError
from spanmend.importers.protocol import Rejected
from spanmend.importers.yaml_text import load_yaml

MAX_FILE_BYTES = 1024**3
_TOO_LARGE = "the file holds more than 1 GiB; split it"
_JSON_LINES = (".jsonl", ".ndjson")
_YAML = (".yaml", ".yml")
_SHEBANG = re.compile(r"#![^\n]*\b(?:ba|da)?sh\b")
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


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_documents(path: Path) -> Iterator[Document | Rejected]:
    """YAML is known by its suffix, and all else by its content too."""
    try:
        content = _read_bytes(path)
        if content.startswith(b"PK\3\4"):
            yield Document(str(path), _open_zip(content))
            return
        # Not final: a crash can stop the last line in the middle of a character.
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(content)
    except (OSError, EOFError, zlib.error, ValueError, zipfile.BadZipFile) as error:
        yield Rejected(str(path), _describe_unreadable(error))
        return
    del content
    found = False
    for document in _documents(str(path), suffix_of(path), text) if text.strip() else ():
        found = True
        yield document
    if not found:
        yield Rejected(str(path), "the file is empty")


def read_value(path: Path) -> Any:
    """Of a file that holds one document. Raises InputError."""
    first, *others = islice(read_documents(path), 2)
    if isinstance(first, Rejected) or first.problem:
        raise InputError(f"{first.where}: {first.problem}")
    if others:
        raise InputError(f"{path}: it should hold one document, and holds several")
    return first.value


def read_within(folder: Path, name: str) -> Any:
    """None if it cannot be read, or if its name or a link leads out of the folder."""
    with suppress(InputError, OSError, ValueError, RuntimeError):
        path = (folder / name).resolve()
        if path.is_relative_to(folder.resolve()) and path.is_file():
            return read_value(path)
    return None


def _documents(where: str, suffix: str, text: str) -> Iterator[Document]:
    if suffix in (".sh", ".bash") or _SHEBANG.match(text):
        yield Document(where, Script(text))
        return
    if suffix == ".md":
        yield Document(where, text)
        return
    try:
        values = load_yaml(text) if suffix in _YAML else [_load_json(text)]
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        if suffix not in _YAML and _is_json_lines(suffix, text):
            yield from _lines(where, text)
        else:
            yield Document(where, problem=_describe_malformed(error))
        return
    for number, value in enumerate(values, 1):
        place = where if len(values) == 1 else f"{where}, document {number}"
        yield Document(place, value, is_line=suffix not in _YAML and "\n" not in text.strip())


def _is_json_lines(suffix: str, text: str) -> bool:
    """A harness that writes events to a terminal mixes its own remarks in with them."""
    opening = list(islice(_filled_lines(text), _LINES_TO_SNIFF))
    if opening[0][1].strip() in ("{", "["):
        return False
    return suffix in _JSON_LINES or any(
        line.startswith("{") and not _line("", line).problem for _, line in opening
    )


def _filled_lines(text: str) -> Iterator[tuple[int, str]]:
    # Not splitlines: JSON text may hold U+2028 as it is.
    lines = (match[1] for match in re.finditer(r"([^\r\n]*)(?:\r\n?|\n|\Z)", text))
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def _lines(where: str, text: str) -> Iterator[Document]:
    lines = _filled_lines(text)
    current = next(lines, None)
    while current:
        (number, line), current = current, next(lines, None)
        yield _line(f"{where}, line {number}", line, last=current is None)


def _line(where: str, line: str, *, last: bool = False) -> Document:
    try:
        # Files joined with `cat` keep their byte-order marks.
        return Document(where, _load_json(line.removeprefix("\ufeff")), is_line=True)
    except (ValueError, RecursionError) as error:
        cut_off = last and line.lstrip().startswith("{") and isinstance(error, json.JSONDecodeError)
        return Document(where, problem=_describe_malformed(error), is_line=True, cut_off=cut_off)


def _read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(_TOO_LARGE)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(_TOO_LARGE)
    return content


def _open_zip(content: bytes) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(content))
    if any(member.file_size > MAX_FILE_BYTES for member in archive.infolist()):
        raise ValueError(_TOO_LARGE)
    return archive


def _load_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        repeated = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"{repeated}: this field is given twice")
    return fields


def _describe_unreadable(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"not UTF-8 text (at byte {error.start}); save it as UTF-8"
    if isinstance(error, EOFError | zlib.error | gzip.BadGzipFile):
        return f"not a whole gzip file; it may be truncated ({error})"
    if isinstance(error, zipfile.BadZipFile):
        return f"not a whole zip file; it may be truncated ({error})"
    return (isinstance(error, OSError) and error.strerror) or str(error)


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
    return "nested too deeply" if isinstance(error, RecursionError) else str(error)
