"""The user's files as they are now. Those that git ignores are not among them."""

import os
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from spanmend.environments.shell.patched_files import PatchedFile
from spanmend.environments.shell.workspace import is_kept_by_a_tool
from spanmend.importers.inputs import is_run
from spanmend.sessions.repository import Repository


class WorkingTree:
    def __init__(self, repository: Repository, shown: Collection[Path]) -> None:
        """`shown` are the tools and mounts, which a sandbox gets in another way."""
        self.repository, self.root = repository, repository.root
        listed = repository.working_files()
        runs = filter(is_run, {(self.root / e).parent for e in listed if e.endswith("run.json")})
        self._apart = tuple(f"{path}/" for path in (*shown, *runs))
        self.tracked = {path for path, is_tracked in listed.items() if is_tracked}
        self.files: dict[str, os.stat_result] = {}
        """Each plain file and link."""
        for path in filter(self.may_hold, listed):
            with suppress(FileNotFoundError, NotADirectoryError):
                status = (self.root / path).lstat()
                if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK):
                    self.files[path] = status

    def may_hold(self, path: str) -> bool:
        """Say whether a path is a place for the project's own files. No link may lead to it."""
        whole = f"{self.root}/{path}"
        if is_kept_by_a_tool(path) or f"{whole}/".startswith(self._apart):
            return False
        return os.path.realpath(folder := whole.rpartition("/")[0]) == folder

    def own(self, paths: Iterable[str]) -> set[str]:
        """Leave out the paths that the project ignores."""
        fitting = {*filter(self.may_hold, paths)}
        return fitting - self.repository.ignored(fitting - self.tracked - self.files.keys())

    def file(self, path: str) -> PatchedFile:
        if not (status := self.files.get(path)):
            return PatchedFile(path, None)
        if stat.S_ISLNK(status.st_mode):
            return PatchedFile(path, b"", link=str((self.root / path).readlink()))
        return PatchedFile(path, (self.root / path).read_bytes(), bool(status.st_mode & 0o100))

    def is_private(self, path: str) -> bool:
        """Say whether it is untracked, and only its owner may read it."""
        status = self.files.get(path)
        return bool(status and not status.st_mode & 0o044) and path not in self.tracked

    def written_at(self, path: str) -> float:
        """For a file that is gone, give the latest time at which it can have been removed."""
        if status := self.files.get(path):
            return status.st_mtime
        return next(e for e in (self.root / path).parents if e.exists()).stat().st_mtime

    def is_untouched_since(self, path: str, time: float) -> bool:
        """A file that was moved or given another mode keeps the time at which it was written."""
        status = self.files.get(path)
        return max(self.written_at(path), status.st_ctime if status else 0) < time
