"""The files inside an archive or a compressed file, so that they can be searched for secrets."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from posixpath import splitext
from typing import IO, Any

import zstandard

_COMPRESSED: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: zstandard.ZstdDecompressor().stream_reader(
        file, read_across_frames=True, closefd=False
    ),
}
# zipfile raises RuntimeError for an encrypted member, and ValueError for a damaged name.
_UNREADABLE = (
    *(OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError),
    *(tarfile.TarError, zipfile.BadZipFile, zstandard.ZstdError),
)
_OF_GIT = re.compile(r"/objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/[^/]+\.pack)$")
_MOST_BYTES, _BLOCK = 128 * 1024**2, 512


class NotSearchable(Exception):
    """A file cannot be searched whole, so nothing shows that it holds no secret."""


def files_inside(name: str, file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """Give each one's path and content, also for archives within. Any other file has none."""
    waiting, left = [(name, file)], _MOST_BYTES
    try:
        while waiting:
            for path, member in _members(*waiting.pop()):
                content = member.read(left + 1)
                left -= max(len(content), _BLOCK)
                if left < 0 or _OF_GIT.search(path):
                    raise NotSearchable
                yield path, content
                waiting.append((path, io.BytesIO(content)))
    except _UNREADABLE:
        raise NotSearchable from None


def _members(name: str, file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """The first bytes tell the kind, since a jar, a wheel and a spreadsheet are zip files too."""
    head = file.read(_BLOCK)
    file.seek(0)
    if head.startswith(b"PK\3\4"):
        with zipfile.ZipFile(file) as zipped:
            for each in zipped.infolist():
                if each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise NotSearchable  # zipfile unpacks the others with no bound on memory
                yield f"{name}/{each.filename}", zipped.open(each)
    elif head[257:263] in (b"ustar\0", b"ustar "):
        with tarfile.open(fileobj=file, mode="r:") as archive:
            for member in archive:
                if member.isreg() and (content := archive.extractfile(member)):
                    yield f"{name}/{member.name}", content
    elif opener := next((o for magic, o in _COMPRESSED.items() if re.match(magic, head)), None):
        yield splitext(name)[0], opener(file)
