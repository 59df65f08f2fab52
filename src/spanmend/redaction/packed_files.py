"""The files inside a zip, tar or gzip file, so that they can be searched for secrets."""

import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

_TAR = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
_MOST_BYTES, _LEAST_FOR_A_FILE = 128 * 1024**2, 4096


class NotSearchable(Exception):
    """A file is too large to search, so nothing shows that it holds no secret."""


def files_inside(name: str, file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """Give each one's path and content, also for archives within. Any other file has none."""
    waiting, left = [(name, file)], _MOST_BYTES
    while waiting:
        # zipfile raises RuntimeError for a member that is encrypted.
        with suppress(*_UNREADABLE, RuntimeError):
            for path, member in _members(*waiting.pop()):
                content = member.read(left + 1)
                if (left := left - max(len(content), _LEAST_FOR_A_FILE)) < 0:
                    raise NotSearchable
                yield path, content
                waiting.append((path, io.BytesIO(content)))


def _members(name: str, file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    if name.lower().endswith(".zip"):
        with zipfile.ZipFile(file) as zipped:
            for each in zipped.infolist():
                yield f"{name}/{each.filename}", zipped.open(each)
    elif name.lower().endswith(_TAR):
        with tarfile.open(fileobj=file) as archive:
            for member in archive:
                if member.isreg() and (content := archive.extractfile(member)):
                    yield f"{name}/{member.name}", content
    elif name.lower().endswith(".gz"):
        yield name[: -len(".gz")], gzip.GzipFile(fileobj=file)  # type: ignore[misc]
