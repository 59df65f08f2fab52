"""The files of one CodeTraceBench run, from its folder or its archive. Nothing is written."""

import json
import os
import re
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

import zstandard

from spanmend.errors import InputError
from spanmend.importers.contents import MAX_FILE_BYTES, decode_text, require_small
from spanmend.importers.nesting import TOO_DEEP

# An OpenHands run also holds its server's secret, and a pickle.
_WANTED = re.compile(r"(?:\.json|\.traj|\.diff|\.md|prompt\.txt|response\.txt)\Z")


@dataclass
class RunFiles:
    contents: dict[str, bytes] = field(default_factory=dict)
    """By path. An archive's paths are only ever keys."""
    stored_size: int = MAX_FILE_BYTES
    """The size of their archive, if they come from one."""
    _size: int = 0

    def named(self, pattern: str) -> list[str]:
        """Those whose last parts match."""
        return sorted(filter(re.compile(rf"(?:\A|/)(?:{pattern})\Z").search, self.contents))

    def only(self, pattern: str) -> str | None:
        return only_one(self.named(pattern))

    def text(self, name: str | None) -> str:
        """Empty if there is no such file. Raises InputError if it is not UTF-8."""
        return decode_text(name, self.contents.get(name, b"")) if name else ""

    def value(self, name: str) -> Any:
        try:
            return json.loads(self.text(name))
        except RecursionError:
            raise InputError(f"{name}: {TOO_DEEP}") from None
        except ValueError as error:
            raise InputError(f"{name} is not valid JSON: {error}") from None

    def add(self, name: str, size: int, file: IO[bytes]) -> None:
        self._size += size
        require_small(self._size, self.stored_size)
        self.contents[name] = file.read(size)


def only_one(names: Iterable[str]) -> str | None:
    first, *others = sorted(set(names)) or [""]
    if others:
        raise InputError(f"it holds several runs ({first}, {others[0]}); keep the labelled one")
    return first or None


def first_of(root: Path, places: Iterable[str]) -> RunFiles | None:
    """Those of the first place that exists. A place that leads out of `root` is an InputError."""
    for place in places:
        try:
            path = (root / place).resolve(strict=True)
        except (OSError, RuntimeError, ValueError):
            continue
        if root.resolve() not in path.parents:
            raise InputError(f"{place} is not inside the manifest's folder")
        try:
            if path.is_dir() or path.is_file():
                return _from_folder(path) if path.is_dir() else _from_archive(path)
        except (OSError, EOFError, ValueError, tarfile.TarError, zstandard.ZstdError) as error:
            raise InputError(f"{place} could not be read: {error}") from None
    return None


def _from_folder(folder: Path) -> RunFiles:
    files = RunFiles()
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names if _WANTED.search(name)):
            if path.is_file() and not path.is_symlink():
                with path.open("rb") as file:
                    files.add(path.relative_to(folder).as_posix(), path.stat().st_size, file)
    return files


class _Bounded:
    """A few bytes can unpack to any size, in a header as well as in a file."""

    def __init__(self, stream: IO[bytes], stored_size: int) -> None:
        self._stream = stream
        self._stored_size = stored_size

    def read(self, size: int) -> bytes:
        require_small(self._stream.tell(), self._stored_size)
        return self._stream.read(size)


def _from_archive(path: Path) -> RunFiles:
    files = RunFiles(stored_size=path.stat().st_size)
    with path.open("rb") as packed:
        if packed.peek(64).startswith(b"version https://git-lfs"):
            raise ValueError("it is only a pointer; fetch the archive with `git lfs pull`")
        stream = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        bounded = cast(IO[bytes], _Bounded(stream, files.stored_size))
        with tarfile.open(fileobj=bounded, mode="r|") as archive:
            for member in archive:
                wanted = member.isreg() and _WANTED.search(member.name)
                if wanted and (file := archive.extractfile(member)):
                    files.add(str(PurePosixPath(member.name)), member.size, file)
    return files
