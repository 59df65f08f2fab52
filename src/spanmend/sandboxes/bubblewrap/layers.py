"""An overlay's upper layer, as the host sees it: all that a machine has changed."""

import hashlib
import math
import os
import stat
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from spanmend.sandboxes.bubblewrap.git_index import Index, read_index
from spanmend.sandboxes.bubblewrap.times import BYTECODE_HEADER, Times
from spanmend.sandboxes.protocol import BYTES_AN_ENTRY, MAX_STATE_BYTES

_Entries = dict[str, os.stat_result]
_ID_OF_THE_LAYER = "user.overlay.uuid"
_SMALL = 256 * 1024
_TICK = 20_000_000
"""In nanoseconds. A file that changed more recently might change again under the same time."""


class _Content(NamedTuple):
    header: bytes
    digest: str
    attributes: list[tuple[str, bytes]]


Contents = Mapping[tuple[int, int], _Content]
"""By inode and change time, which no command can set."""


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    size: int
    indexes: tuple[Index | None, ...]
    """Its git indexes; None for one that cannot follow a copy."""
    clocked: frozenset[int]
    """The modification times that the clock gave. A copy or a later rename no longer shows it."""


class Survey(NamedTuple):
    """What a layer's copy depends on. Unlike a fingerprint, it takes no reading of content."""

    size: int
    indexes: tuple[Index | None, ...]
    has_hard_links: bool


def fingerprint(
    upper: Path, born: int, known: Contents, clocked: frozenset[int]
) -> tuple[Fingerprint | None, Contents]:
    """Names, modes, modification times, hard links, attributes, holes and content; None if too
    large, or if the host cannot read it all. Call it only while no process can change the layer.

    Also gives what need not be read the next time. `born` is when the sandbox was made.
    """
    digest = hashlib.sha256()
    first_names: dict[int, str] = {}
    indexes, settled, now = [], {}, time.time_ns()
    try:
        if (walked := _walk(upper, MAX_STATE_BYTES)) is None:
            return None, known
        entries, size = walked
        times = Times(entries, born, now, clocked)
        for name, status in entries.items():
            version = status.st_ino, status.st_ctime_ns
            read = known.get(version) or _read(f"{upper}/{name}", status)
            if status.st_ctime_ns < now - _TICK and status.st_ctime_ns % 10**9:
                settled[version] = read
            header = times.bytecode_header(read.header) if name.endswith(".pyc") else read.header
            content: object = header, read.digest
            if raw := _git_index(upper, name, status):
                indexes.append(index := read_index(name, raw, entries))
                content = hashlib.sha256(index.portable(raw, times) if index else raw).hexdigest()
            first_name = first_names.setdefault(status.st_ino, name)
            facts = (name, first_name, status.st_mode, times.portable(status), read.attributes)
            is_sparse = stat.S_ISREG(status.st_mode) and status.st_blocks * 512 < status.st_size
            digest.update(ascii((facts, content, is_sparse and status.st_blocks)).encode())
    except OSError:
        return None, known
    return Fingerprint(digest.hexdigest(), size, tuple(indexes), times.clocked), settled


def newest_change(upper: Path) -> float:
    """Say when a file last changed. If that cannot be told, the answer is now."""
    with suppress(OSError):
        if walked := _walk(upper, limit=math.inf):
            files = (each for each in walked[0].values() if not stat.S_ISDIR(each.st_mode))
            return max((each.st_ctime for each in files), default=0)
    return time.time()


def follow_remount(upper: Path) -> None:
    """Mounted anew, the lower layer's files that were written to show other inodes to git."""
    with suppress(OSError):
        for index in filter(None, survey(upper).indexes):
            index.follow_copy(upper)


def survey(upper: Path) -> Survey:
    entries, size = _walk(upper, limit=math.inf) or ({}, 0)
    raw = ((name, _git_index(upper, name, status)) for name, status in entries.items())
    return Survey(
        size=size,
        indexes=tuple(read_index(name, content, entries) for name, content in raw if content),
        # All of an overlay's whiteouts are links to one file.
        has_hard_links=any(
            each.st_nlink > 1 and stat.S_IFMT(each.st_mode) not in (stat.S_IFDIR, stat.S_IFCHR)
            for each in entries.values()
        ),
    )


def _walk(upper: Path, limit: float) -> tuple[_Entries, int] | None:
    """On plain text, since making Paths took most of the time."""
    entries, size, names = {}, 0, [""]
    for name in names:
        status = entries[name] = os.lstat(path := f"{upper}/{name}")
        if (size := size + status.st_size + BYTES_AN_ENTRY) > limit:
            return None
        if stat.S_ISDIR(status.st_mode):
            names += sorted(f"{name}/{each}".lstrip("/") for each in os.listdir(path))  # noqa: PTH208
    return entries, size


def _git_index(upper: Path, name: str, status: os.stat_result) -> bytes | None:
    if name.rpartition("/")[2] != "index" or not stat.S_ISREG(status.st_mode):
        return None
    return content if (content := (upper / name).read_bytes()).startswith(b"DIRC") else None


def _read(path: str, status: os.stat_result) -> _Content:
    attributes = [
        (name, os.getxattr(path, name, follow_symlinks=False))
        for name in sorted(os.listxattr(path, follow_symlinks=False))
        if name != _ID_OF_THE_LAYER
    ]
    if stat.S_ISLNK(status.st_mode):
        return _Content(b"", os.readlink(path), attributes)  # noqa: PTH115
    if not stat.S_ISREG(status.st_mode):
        return _Content(b"", "", attributes)
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        header = file.read(BYTECODE_HEADER)
        is_small = status.st_size < _SMALL  # `file_digest` would clear a buffer of 256 KiB for it
        digest = hashlib.sha256(file.read()) if is_small else hashlib.file_digest(file, "sha256")
        return _Content(header, digest.hexdigest(), attributes)
