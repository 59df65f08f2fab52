"""Temporary folders that are cleared away even after `kill -9`, by whichever run comes next."""

import fcntl
import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from shutil import rmtree

from spanmend.errors import EnvironmentFailure

_PREFIX = "spanmend-sandbox-"
_MARK = ".spanmend-scratch"
"""Tells ours from a user's folder of a like name. It is made once the folder is locked."""
_SECONDS_TO_WAIT = 1
_LEAST_ROOM = 256 * 1024
_MANY_ENTRIES, _MOST_REMOVALS = 300, 2


class Scratch:
    """A private folder, locked for as long as its process lives."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._lock = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        (self.path / _MARK).touch()
        self._removals: list[tuple[subprocess.Popen[bytes], Path]] = []
        self._finishing = threading.Lock()

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.path))

    def discard(self, folder: Path) -> None:
        """Remove one of its folders. A large one goes while the caller works on."""
        sizes = (len(folders) + len(files) for _, folders, files in os.walk(folder))
        if all(entries < _MANY_ENTRIES for entries in accumulate(sizes)):
            return remove(folder)
        removal = subprocess.Popen(["rm", "-rf", "--", folder], stderr=subprocess.DEVNULL)
        self._removals.append((removal, folder))
        return self._finish_removals(leave=_MOST_REMOVALS)

    def _finish_removals(self, leave: int) -> None:
        with self._finishing:
            while len(self._removals) > leave:
                removal, folder = self._removals.pop(0)
                if removal.wait():
                    remove(folder)

    def close(self) -> None:
        self._finish_removals(leave=0)
        _remove_marked(self.path)
        os.close(self._lock)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with closing(Scratch()) as scratch:
        yield scratch.new_folder()


def sweep() -> None:
    """Remove this user's scratch folders whose processes are gone.

    It waits for that only briefly. The rest goes on beside the run, or is left to the next one.
    """
    found = list(Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"))
    (sweeping := threading.Thread(target=_sweep, args=[found], daemon=True)).start()
    sweeping.join(_SECONDS_TO_WAIT)


def _sweep(folders: list[Path]) -> None:
    for path in folders:
        with suppress(OSError):
            (path / _MARK).stat()
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(lock).st_uid == os.geteuid():
                    _remove_marked(path)
            finally:
                os.close(lock)


def _remove_marked(folder: Path) -> None:
    """The mark goes last, so that a removal which is cut short is taken up again."""
    with suppress(FileNotFoundError):
        for entry in list(folder.iterdir()):
            if entry.name != _MARK:
                remove(entry)
    remove(folder)


def require_room(path: Path) -> None:
    """A command that met a full disk must not count as one that failed."""
    disk = os.statvfs(path)
    free = disk.f_bavail if os.geteuid() else disk.f_bfree
    if disk.f_blocks and free * disk.f_frsize < _LEAST_ROOM:
        raise EnvironmentFailure(f"the disk of {tempfile.gettempdir()} is full; make room there")


def remove(path: Path) -> None:
    try:
        rmtree(path)
    except (OSError, RecursionError):
        # Steps can leave folders without permissions, or nested deeper than Python can follow.
        if not path.is_symlink():  # chmod would follow it
            subprocess.run(["chmod", "-R", "u+rwX", "--", path], capture_output=True)
        subprocess.run(["rm", "-rf", "--", path], capture_output=True)
