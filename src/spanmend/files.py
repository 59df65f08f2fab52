"""Reading and writing a run's files."""

import errno
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from spanmend.errors import InputError, describe_invalid

M = TypeVar("M", bound=BaseModel)

_LONGEST_CHAIN = 40
_DRAFT = re.compile(r"\.\d+\.(.+?)(\.wal)?")
_LITTER = re.compile(r"\.DS_Store|\._.*|__MACOSX|Thumbs\.db|[Dd]esktop\.ini|.*:Zone\.Identifier")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a name to write to. Readers see the old file or the new one, never a part."""
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def drafted_name(path: Path) -> str | None:
    """If a killed process left this file as it wrote another, that one's name."""
    return match[1] if (match := _DRAFT.fullmatch(path.name)) else None


def is_litter(path: Path) -> bool:
    """Whether an operating system puts such a file into folders by itself."""
    return bool(_LITTER.fullmatch(path.name))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_model(path: Path, model: BaseModel) -> None:
    write_text(path, model.model_dump_json(indent=1) + "\n")


def read_model(path: Path, kind: type[M]) -> M:
    try:
        return kind.model_validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValidationError as error:
        raise InputError(f"{path}: {describe_invalid(error)}") from None


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def naming_a_full_disk(run: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not is_full_disk(error):
            raise
        raise InputError(
            f"the disk is full ({error.strerror}). Make room, and give the same command with "
            f"--out {run} to go on; nothing that was finished is lost"
        ) from None


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def outermost(paths: Iterable[Path]) -> tuple[Path, ...]:
    """Leave out the paths that lie inside another."""
    every = set(paths)
    return tuple(sorted(path for path in every if every.isdisjoint(path.parents)))


def link_chain(path: Path) -> Iterator[Path]:
    """Give a path, and each one that its links lead through."""
    for _ in range(_LONGEST_CHAIN):
        yield path
        if not path.is_symlink():
            return
        path = path.parent / path.readlink()
