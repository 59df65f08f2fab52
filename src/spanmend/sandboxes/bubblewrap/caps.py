"""Caps on bubblewrap, which has none of its own, and where a user seldom may make a cgroup.

The host looks at the machine twenty times a second while a command runs, so a cap may be overshot
by what a command can take in that time.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from spanmend.sandboxes.protocol import SandboxOptions

_GIB, _PAGE = 1024**3, os.sysconf("SC_PAGE_SIZE")
_OWN_MEMORY = re.compile(rb"^Pss_(?:Anon|Shmem):\s+(\d+) kB", re.MULTILINE)


class WatchedCaps:
    seconds_between_looks = 0.05

    def __init__(self, options: SandboxOptions, root: Path, upper: Path) -> None:
        """`root` is the machine's own, as the host reaches it."""
        self._options, self._root, self._upper = options, root, upper
        self._disk_before = 0

    def begin(self) -> None:
        self._disk_before = _used(self._upper)

    def look(self, *, ended: bool) -> None:
        options = self._options
        # Others write to that disk too, so only the machine's own files convict it.
        if _used(self._upper) - self._disk_before > options.max_disk * _GIB:
            if _size_of(self._upper) > options.max_disk * _GIB:
                raise options.cap_hit("disk")
            self.begin()
        stats = self._read_all("stat")
        fields = [stat.rpartition(b")")[2].split() for stat in stats]
        if sum(int(each[17]) for each in fields) > options.max_processes:
            raise options.cap_hit("processes")
        left = options.max_memory * _GIB - _used(self._root / "dev")  # /dev/shm is memory
        # Resident pages count once for each process that shares them, so they only raise a doubt.
        if sum(int(each[21]) for each in fields) * _PAGE > left:
            own = _OWN_MEMORY.findall(b"".join(self._read_all("smaps_rollup")))
            if sum(map(int, own)) * 1024 > left:
                raise options.cap_hit("memory")

    def _read_all(self, name: str) -> list[bytes]:
        found = []
        for pid in filter(str.isdigit, os.listdir(proc := f"{self._root}/proc")):  # noqa: PTH208
            with suppress(OSError), open(f"{proc}/{pid}/{name}", "rb") as file:  # noqa: PTH123
                found.append(file.read())
        return [each for each in found if each]


def _used(path: Path) -> int:
    disk = os.statvfs(path)
    return (disk.f_blocks - disk.f_bfree) * disk.f_frsize


def _size_of(folder: Path) -> int:
    size = 0
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            with suppress(OSError):
                size += os.lstat(f"{parent}/{name}").st_blocks * 512
    return size
