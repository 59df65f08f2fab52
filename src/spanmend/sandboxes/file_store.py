"""The content of files that were read out of machines, and their way back in.

Files travel as tar archives. On the host, content is stored under its digest and never under its
own name, so nothing that a step wrote is ever unpacked there.
"""

import hashlib
import io
import os
import stat
import tarfile
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from spanmend.cases.files import File, Files
from spanmend.errors import EnvironmentFailure, TooMuchWritten
from spanmend.sandboxes.protocol import OWN_SHELL
from spanmend.sandboxes.session import Session

MOST_BYTES = 1024**3
_CHUNK = 1 << 20
_PACK = (
    "tar -P --format=posix --numeric-owner --hard-dereference --no-recursion "
    "--ignore-failed-read --null -T - -cf -"
)
_CHANGED_AS_IT_WAS_READ = 1
_KINDS = {
    tarfile.REGTYPE: stat.S_IFREG,
    tarfile.SYMTYPE: stat.S_IFLNK,
    tarfile.DIRTYPE: stat.S_IFDIR,
    tarfile.FIFOTYPE: stat.S_IFIFO,
}


class FileStore:
    def __init__(self, folder: Path) -> None:
        self._folder, self._room = folder, MOST_BYTES

    def require_room(self, size: int) -> None:
        if size > self._room:
            raise TooMuchWritten("the steps wrote more than the 1 GiB that is kept of files")

    def add(self, content: IO[bytes]) -> tuple[str, int]:
        """Store content, and return its digest and its size."""
        digest = hashlib.sha256()
        with (draft := self._folder / "draft").open("wb") as copy:
            while chunk := content.read(_CHUNK):
                self.require_room(copy.tell() + len(chunk))
                digest.update(chunk)
                copy.write(chunk)
            size = copy.tell()
        if not (stored := self._folder / digest.hexdigest()).exists():
            draft.rename(stored)
            self._room -= size
        return stored.name, size

    def content(self, file: File) -> bytes:
        return (self._folder / file.digest).read_bytes() if file.digest else b""

    def fetch(self, session: Session, paths: Collection[str]) -> Files:
        """Read files out of a machine. A folder comes without what is in it."""
        names, complaints = b"\0".join(map(os.fsencode, paths)), io.BytesIO()
        with tempfile.TemporaryFile(dir=self._folder) as packed:

            def receive(chunk: bytes) -> None:
                self.require_room(packed.tell())
                packed.write(chunk)

            exit_code = session.stream(_PACK, OWN_SHELL, names, receive, complaints.write)
            if exit_code not in (0, _CHANGED_AS_IT_WAS_READ) or not packed.tell():
                said = complaints.getvalue()[:200].decode(errors="replace").strip()
                raise EnvironmentFailure(f"files could not be read, which takes GNU tar: {said}")
            packed.seek(0)
            try:
                found = dict(self._members(packed))
            except tarfile.TarError as error:
                raise EnvironmentFailure(f"files could not be read: {error}") from None
        return {path: found.get(path) for path in paths}

    @contextmanager
    def packed(self, files: Files, now_ns: int) -> Iterator[Path]:
        """Give a tar archive of the files that exist, to unpack at the root."""
        with tempfile.NamedTemporaryFile(dir=self._folder) as target:
            with tarfile.open(fileobj=target, mode="w") as archive:
                for path in sorted(files):
                    if file := files[path]:
                        self._pack(archive, path, file, now_ns)
            target.flush()
            yield Path(target.name)

    def _members(self, packed: IO[bytes]) -> Iterator[tuple[str, File]]:
        with tarfile.open(fileobj=packed, mode="r:") as archive:
            for member in archive:
                if not (kind := _KINDS.get(member.type)):
                    continue
                content = archive.extractfile(member) if member.isreg() else None
                content = io.BytesIO(os.fsencode(member.linkname)) if member.issym() else content
                digest, size = self.add(content) if content else ("", 0)
                seconds, _, fraction = member.pax_headers.get("mtime", "").partition(".")
                mtime = int(seconds or member.mtime) * 10**9 + int(fraction.ljust(9, "0")[:9])
                owner = member.uid, member.gid
                yield member.name, File(kind | member.mode, digest, size, mtime, owner)

    def _pack(self, archive: tarfile.TarFile, path: str, file: File, now_ns: int) -> None:
        member = tarfile.TarInfo(path.lstrip("/"))
        member.type = next(key for key, kind in _KINDS.items() if kind == stat.S_IFMT(file.mode))
        member.mode, (member.uid, member.gid) = stat.S_IMODE(file.mode), file.owner
        mtime = now_ns if file.mtime_ns is None else file.mtime_ns
        member.pax_headers = {"mtime": "{}.{:09d}".format(*divmod(mtime, 10**9))}
        if not file.is_plain:
            member.linkname = os.fsdecode(self.content(file))
            return archive.addfile(member)
        member.size = file.size
        with (self._folder / file.digest).open("rb") as content:
            return archive.addfile(member, content)
