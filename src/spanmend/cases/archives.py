"""A case's files travel as tar files, which are only ever unpacked inside a sandbox."""

import hashlib
import os
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO

from spanmend.base import digest_of
from spanmend.errors import InputError
from spanmend.files import is_full_disk


def write_archive(source: Path, target: IO[bytes], *, owners: bool = False) -> None:
    """Write a folder, or a tar file in any compression, as a plain tar. Links are not followed.
    A folder's owners are this machine's users, so only a tar file can keep its `owners`."""
    with tarfile.open(fileobj=target, mode="w") as archive:
        if source.is_dir():
            for entry in sorted(source.iterdir()):
                archive.add(entry, arcname=entry.name, filter=_without_owner)
            return
        with tarfile.open(source) as original:
            for member in original:
                content = original.extractfile(member) if member.isreg() else None
                archive.addfile(_unsparse(member if owners else _without_owner(member)), content)


@contextmanager
def naming_a_bad_source(field: str, source: Path) -> Iterator[None]:
    """Around `write_archive`. A full disk is no fault of the source."""
    try:
        yield
    except (tarfile.TarError, EOFError):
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
