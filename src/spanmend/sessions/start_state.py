"""The files with which a session began: a commit, and the uncommitted work that was there."""

import hashlib
import io
import os
import stat
import tarfile
from itertools import groupby
from pathlib import Path

from spanmend.environments.shell.patched_files import PatchedFile
from spanmend.sessions.repository import Blob
from spanmend.sessions.working_tree import WorkingTree


class StartState:
    """A file that nothing has touched since the start is still in the working tree. Any other is
    taken from the commit, until the log shows that it was otherwise."""

    def __init__(self, tree: WorkingTree, commit: str | None, began: float) -> None:
        self._tree, self._began = tree, began
        files = tree.repository.files_at(commit) if commit else {}
        self.committed = {path: blob for path, blob in files.items() if tree.may_hold(path)}
        self._paths = self.committed.keys() | tree.files.keys()
        touched = sorted(path for path in self._paths if not tree.is_untouched_since(path, began))
        self.changed = {path: PatchedFile(path, None) for path in touched}
        """The files that may have changed since, as they were."""
        blobs = ((path, self.committed[path]) for path in touched if path in self.committed)
        for repository, group in groupby(blobs, lambda each: each[1].repository):
            own = dict(group)
            contents = repository.contents([blob.id for blob in own.values()])
            for (path, blob), content in zip(own.items(), contents, strict=True):
                self.changed[path] = self._checked_out(path, blob, content)

    def file(self, path: str) -> PatchedFile:
        return self.changed.get(path) or self._tree.file(path)

    def uncommitted(self) -> list[str]:
        return sorted(
            path for path in {*self._paths, *self.changed} if not self._is_committed(path)
        )

    def write(self, target: Path) -> Path:
        with tarfile.open(target, "w") as archive:
            for file in map(self.file, sorted({*self._paths, *self.changed})):
                if file.content is not None:
                    archive.addfile(self._member(file), io.BytesIO(file.content))
        return target

    def _member(self, file: PatchedFile) -> tarfile.TarInfo:
        member, status = tarfile.TarInfo(file.path), self._tree.files.get(file.path)
        member.size, member.linkname = len(file.content or b""), file.link
        member.type = tarfile.SYMTYPE if file.link else tarfile.REGTYPE
        # A file that only its owner may read is kept out of the run, so that must still show.
        readable = status.st_mode & 0o666 if status and stat.S_ISREG(status.st_mode) else 0o644
        member.mode = readable | (readable & 0o444) >> 2 if file.executable else readable
        member.mtime = int(min(status.st_mtime if status else self._began, self._began))
        return member

    def _checked_out(self, path: str, blob: Blob, content: bytes) -> PatchedFile:
        if stat.S_ISLNK(blob.mode):
            return PatchedFile(path, b"", link=os.fsdecode(content))
        return PatchedFile(
            path, with_line_ends_of(self._tree.file(path), content), bool(blob.mode & 0o100)
        )

    def _is_committed(self, path: str) -> bool:
        file, blob = self.file(path), self.committed.get(path)
        if file.content is None or not blob:
            return file.content is None and not blob
        content = os.fsencode(file.link) or file.content
        return blob.id in (
            blob_id(each, blob) for each in {content, content.replace(b"\r\n", b"\n")}
        )


def blob_id(content: bytes, like: Blob | None) -> str:
    """Give the id that git has for a file, in the repository of another one."""
    kind = "sha256" if like and len(like.id) == 64 else "sha1"
    return hashlib.new(kind, b"blob %d\0%s" % (len(content), content)).hexdigest()


def with_line_ends_of(file: PatchedFile, content: bytes) -> bytes:
    """Git and the logs hold LF where a working file may have CRLF."""
    own = file.content or b""
    has_crlf = 0 < own.count(b"\r\n") == own.count(b"\n") and b"\0" not in own
    return content.replace(b"\n", b"\r\n") if has_crlf and b"\r" not in content else content
