"""An overlay's upper layer, as the host sees it: all that a machine has changed."""

import hashlib
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# Past this, hashing and copying a state costs more than replaying it usually does.
MAX_LAYER_BYTES = 512 * 1024**2
_BYTES_AN_ENTRY = 4096


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    size: int
    survives_copying: bool
    """False if it holds a git index. That remembers files' inodes and change times, which no copy
    keeps, so in a copy `git apply --index` and `git diff-index` would see false changes."""


def fingerprint(upper: Path) -> Fingerprint | None:
    """Names, modes, modification times, hard links, attributes and content; None if too large,
    or if the host cannot read it all. Call it only while no process can change the layer."""
    digest = hashlib.sha256()
    size = 0
    has_git_index = False
    first_names: dict[int, str] = {}
    try:
        for path, status in _walk(upper):
            size += status.st_size + _BYTES_AN_ENTRY
            if size > MAX_LAYER_BYTES:
                return None
            name = str(path).removeprefix(str(upper))
            has_git_index = has_git_index or _is_git_index(path, status)
            first_name = first_names.setdefault(status.st_ino, name)
            facts = (name, first_name, status.st_mode, status.st_mtime_ns)
            digest.update(ascii((facts, _attributes(path), _content(path, status))).encode())
    except (OSError, RecursionError):
        return None
    return Fingerprint(digest.hexdigest(), size, survives_copying=not has_git_index)


def _walk(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    status = path.lstat()
    yield path, status
    if stat.S_ISDIR(status.st_mode):
        for child in sorted(path.iterdir()):
            yield from _walk(child)


def _is_git_index(path: Path, status: os.stat_result) -> bool:
    if path.name != "index" or not stat.S_ISREG(status.st_mode):
        return False
    with path.open("rb") as file:
        return file.read(4) == b"DIRC"


def _attributes(path: Path) -> list[tuple[str, bytes]]:
    return [
        (name, os.getxattr(path, name, follow_symlinks=False))
        for name in sorted(os.listxattr(path, follow_symlinks=False))
    ]


def _content(path: Path, status: os.stat_result) -> str:
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(path)  # noqa: PTH115 - Path.readlink would drop a trailing slash
    if stat.S_ISREG(status.st_mode):
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return ""
