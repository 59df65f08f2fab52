"""What a machine has written, read from its overlay's upper layer on the host.

Processes may be running meanwhile, and could swap a folder for a link that leads to the host's own
files. So the layer is walked by descriptors, and no link is followed.
"""

import io
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from spanmend.cases.files import File, Files
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.bubblewrap.launch import Overlay
from spanmend.sandboxes.file_store import FileStore

_OPAQUE = "user.overlay.opaque"
"""Marks a folder that was removed and made anew, so that nothing of the lower layer shows in it."""
_READ_ONLY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK

_Version = tuple[int, ...] | None
"""It differs once a file has been written. None stands for a file that is gone."""


class MachineWrites:
    def __init__(self, layer: Path, overlays: Sequence[Overlay]) -> None:
        self._parts = {e.place: _OverlayWrites(layer / e.name, e.lower) for e in overlays}

    def since_last_time(self, store: FileStore) -> Files:
        return {
            place + path: file
            for place, part in self._parts.items()
            for path, file in part.since_last_time(store).items()
        }


class _OverlayWrites:
    def __init__(self, upper: Path, lower: Path) -> None:
        self._upper, self._lower = upper, lower
        with _failing():
            self._known = {path: _version(status) for path, status, _ in self._entries()}

    def since_last_time(self, store: FileStore) -> Files:
        with _failing():
            return self._written(store)

    def _written(self, store: FileStore) -> Files:
        written: dict[str, File | None] = {}
        known, self._known = self._known, {}
        for path, status, folder in self._entries():
            self._known[path] = version = _version(status)
            if known.pop(path, ()) != version:
                with suppress(FileNotFoundError):
                    written[path] = status and _read(path, status, folder, store)
        return written | {path: None for path, version in known.items() if version}

    def _entries(self) -> Iterator[tuple[str, os.stat_result | None, int]]:
        """Give each path with its status, or None if it was removed, and its open folder."""
        hiding: set[str] = set()
        for place, folders, files, descriptor in os.fwalk(self._upper, onerror=_unless_gone):
            folder, names = place.removeprefix(str(self._upper)), {*folders, *files}
            if folder.rpartition("/")[0] in hiding or _OPAQUE in os.listxattr(descriptor):
                hiding.add(folder)
                for name in self._below(folder) - names:
                    yield from ((path, None, 0) for path in self._tree(f"{folder}/{name}"))
            for name in names:
                with suppress(FileNotFoundError):
                    status = os.lstat(name, dir_fd=descriptor)
                    path = f"{folder}/{name}"
                    if stat.S_ISCHR(status.st_mode):  # a whiteout
                        yield from ((each, None, 0) for each in self._tree(path))
                    elif not stat.S_ISSOCK(status.st_mode):
                        yield path, status, descriptor

    def _below(self, folder: str) -> set[str]:
        place = f"{self._lower}{folder}"
        is_a_folder = os.path.isdir(place) and os.path.realpath(place) == place  # noqa: PTH112
        return set(os.listdir(place)) if is_a_folder else set()  # noqa: PTH208

    def _tree(self, path: str) -> Iterator[str]:
        yield path
        for name in self._below(path):
            yield from self._tree(f"{path}/{name}")


@contextmanager
def _failing() -> Iterator[None]:
    try:
        yield
    except (OSError, RecursionError) as error:
        raise EnvironmentFailure(f"the sandbox's files could not be read: {error}") from None


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _version(status: os.stat_result | None) -> _Version:
    if status is None:
        return None
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_ctime_ns, status.st_size


def _read(path: str, status: os.stat_result, folder: int, store: FileStore) -> File:
    name = path.rpartition("/")[2]
    if stat.S_ISDIR(status.st_mode) or stat.S_ISFIFO(status.st_mode):
        return File(status.st_mode, mtime_ns=status.st_mtime_ns)
    if stat.S_ISLNK(status.st_mode):
        stored = store.add(io.BytesIO(os.fsencode(os.readlink(name, dir_fd=folder))))
    else:
        store.require_room(status.st_size)
        with os.fdopen(os.open(name, _READ_ONLY, dir_fd=folder), "rb") as content:
            stored = store.add(content)
    return File(status.st_mode, *stored, status.st_mtime_ns, has_other_names=status.st_nlink > 1)
