"""JSON, JSON Lines and YAML files, gzipped or not, as parsed values."""

import gzip
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from spanmend.importers.protocol import Rejected
from spanmend.importers.yaml_text import load_yaml

MAX_FILE_BYTES = 1024**3
_JSON_LINES = (".jsonl", ".ndjson")
_LINE_END = re.compile(r"\r\n?|\n")  # not splitlines: JSON text may hold U+2028 as it is
_YAML = (".yaml", ".yml")


def has_case_suffix(path: Path) -> bool:
    return _suffix(path) in (".json", *_JSON_LINES, *_YAML)


def read_documents(path: Path) -> Iterator[tuple[str, Any] | Rejected]:
    """Each document with a name for its place. A file of any other suffix is read as JSON."""
    try:
        text = _read_text(path)
    except (OSError, EOFError, zlib.error, ValueError) as error:
        yield Rejected(str(path), _describe_unreadable(error))
        return
    parse = load_yaml if _suffix(path) in _YAML else _load_json
    parts = [(str(path), text)]
    if _suffix(path) in _JSON_LINES:
        parts = [(f"{path}, line {n}", line) for n, line in enumerate(_LINE_END.split(text), 1)]
    found = False
    for where, source in parts:
        try:
            documents = parse(source) if source.strip() else []
        except (ValueError, yaml.YAMLError, RecursionError) as error:
            found = True
            yield Rejected(where, _describe_malformed(error))
            continue
        for number, document in enumerate(documents, 1):
            found = True
            yield (where if len(documents) == 1 else f"{where}, document {number}"), document
    if not found:
        yield Rejected(str(path), "the file is empty")


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_text(path: Path) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError("the file holds more than 1 GiB; split it")
    return content.decode("utf-8-sig")


def _load_json(text: str) -> list[Any]:
    return [json.loads(text, object_pairs_hook=_without_repeats)]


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
    return (isinstance(error, OSError) and error.strerror) or str(error)


def _describe_malformed(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        at = f"line {error.lineno}, " if "\n" in error.doc.strip() else ""
        problem = f"not valid JSON at {at}column {error.colno}: {error.msg}"
        if error.msg == "Extra data":
            return f"{problem}. A file with a case on each line needs the suffix .jsonl"
        if error.msg.startswith("Unterminated") or not error.doc[error.pos :].strip():
            fields = re.findall(r'"(\w{1,40})"\s*:', error.doc[-100_000:])
            return f"{problem}. It looks truncated" + (
                f" at the field {fields[-1]}" if fields else ""
            )
        return problem
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        return f"not valid YAML at line {mark.line + 1}, column {mark.column + 1}: {error.problem}"
    return "nested too deeply" if isinstance(error, RecursionError) else str(error)
