"""A case's files travel as tar files, which are only ever unpacked inside a sandbox."""

import hashlib
import os
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO

from spanmend.base import digest_of
from spanmend.errors import InputError
from spanmend.files import is_full_disk

_MOST_EXPANSION, _ALWAYS_ALLOWED = 100, 256 * 1024**2
_BLOCK = 512


def write_archive(source: Path, target: IO[bytes], *, owners: bool = False) -> None:
    """Write a folder, or a tar file in any compression, as a plain tar. Links are not followed.
    A folder's owners are this machine's users, so only a tar file can keep its `owners`."""
    expansion = _Expansion(source)
    with tarfile.open(fileobj=target, mode="w") as archive:
        if source.is_dir():
            for entry in sorted(source.iterdir()):
                archive.add(entry, entry.name, filter=lambda m: _without_owner(expansion.count(m)))
            return
        with tarfile.open(source) as original:
            members = map(expansion.count, original)
            copy_members(original, members if owners else map(_without_owner, members), archive)


def copy_members(
    source: tarfile.TarFile, members: Iterable[tarfile.TarInfo], target: tarfile.TarFile
) -> None:
    for member in members:
        content = source.extractfile(member) if member.isreg() else None
        target.addfile(_unsparse(member), content)


class _Expansion:
    """Refuses a source that is small on disk and would fill it, such as a sparse file."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self._size = 0
        self._on_disk = 0 if source.is_dir() else source.stat().st_size

    def count(self, member: tarfile.TarInfo) -> tarfile.TarInfo:
        self._size += member.size + _BLOCK
        if self._source.is_dir():
            blocks = (self._source / member.name).lstat().st_blocks
            self._on_disk += (blocks + 1) * _BLOCK
        if self._size > max(_ALWAYS_ALLOWED, _MOST_EXPANSION * self._on_disk):
            raise InputError(
                f"{self._source} expands to over 256 MiB and over {_MOST_EXPANSION} times its size "
                f"on disk, at {member.name}. Let a setup command make so large an empty file"
            )
        return member


@contextmanager
def naming_a_bad_source(field: str, source: Path) -> Iterator[None]:
    """Around `write_archive`. A full disk is no fault of the source."""
    try:
        yield
    except (tarfile.TarError, EOFError, zlib.error):
        raise InputError(f"{field}: {source} is no folder and no whole tar file") from None
    except OSError as error:
        if is_full_disk(error):
            raise
        raise InputError(f"{field}: {error}") from None


@lru_cache(maxsize=256)
def content_digest(path: Path) -> str:
    """Of the names, modes and content in a stored tar file, but not the times."""
    entries = {}
    with tarfile.open(path) as archive:
        for member in archive:
            content = archive.extractfile(member) if member.isreg() else None
            digest = hashlib.file_digest(content, "sha256").hexdigest() if content else ""  # type: ignore[call-overload]
            name = os.fspath(PurePosixPath(member.name))
            entries[name] = f"{member.mode} {member.linkname} {digest}"
    entries.pop(".", None)
    return digest_of(dict(entries))


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def _unsparse(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """tarfile reads sparse files whole but cannot write them, so their marks must go."""
    if member.issparse():
        member.type = tarfile.REGTYPE
        member.pax_headers = {}
    return member
