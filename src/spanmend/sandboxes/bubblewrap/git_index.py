"""Keep a git index true to its files when they are copied.

The index remembers each file's inode and change time, which no copy keeps. Left alone, it would
make `git apply --index` and `git diff-index` see false changes in a fork.
"""

import hashlib
import os
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from spanmend.sandboxes.bubblewrap.times import Times

_STAT = struct.Struct(">II12xI")
"""An entry's change time, in seconds and nanoseconds, and its inode."""
_MODIFIED = struct.Struct(">8xII")
_FLAGS_AT, _EXTENDED, _DIGEST_BYTES, _WORD = 60, 0x4000, 20, 2**32


@dataclass(frozen=True)
class Index:
    name: str
    current: tuple[tuple[int, str], ...]
    """The offset and the file of each entry that is up to date with a file of the layer."""
    modified: tuple[tuple[int, int], ...]
    """The offset of each entry for a file of the layer, and that file's modification time."""

    def portable(self, content: bytes, times: Times) -> bytes:
        """Without what differs from copy to copy, and from replay to replay."""
        body = bytearray(content[:-_DIGEST_BYTES])
        current = {offset for offset, _ in self.current}
        for offset, _ in _entries(content[:-_DIGEST_BYTES]):
            struct.pack_into(">I", body, offset + 16, 0)  # the device, which git does not compare
        for offset, time in self.modified:
            seconds, nanoseconds = _MODIFIED.unpack_from(body, offset)
            if times.is_recent(seconds):
                as_the_file = (
                    divmod(time, 10**9) == (seconds, nanoseconds),
                    time // 10**9 == seconds,
                )
                struct.pack_into(">II", body, offset + 8, *as_the_file)
            # A change time that has passed never comes back.
            _write_stat(body, offset, offset in current, 0)
        return bytes(body)

    def follow_copy(self, layer: Path) -> None:
        path = layer / self.name
        before, body = path.stat(), bytearray(path.read_bytes()[:-_DIGEST_BYTES])
        for offset, _ in self.modified:  # a stale entry's inode may be given to its file's copy
            _write_stat(body, offset, 0, 0)
        for offset, name in self.current:
            status = (layer / name).lstat()
            _write_stat(body, offset, status.st_ctime_ns, status.st_ino)
        path.write_bytes(body + hashlib.sha1(body).digest())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def read_index(name: str, content: bytes, layer: Mapping[str, os.stat_result]) -> Index | None:
    """None for a submodule's, a split or a SHA-256 index. Names are relative to the layer."""
    body, digest = content[:-_DIGEST_BYTES], content[-_DIGEST_BYTES:]
    if not f"/{name}".endswith("/.git/index") or hashlib.sha1(body).digest() != digest:
        return None
    current, modified = [], []
    try:
        for offset, path in _entries(body):
            file = name.removesuffix(".git/index") + os.fsdecode(path)
            seconds, nanoseconds, inode = _STAT.unpack_from(body, offset)
            if (status := layer.get(file)) is None:
                continue
            modified.append((offset, status.st_mtime_ns))
            if status.st_ctime_ns // 10**9 != seconds:
                continue
            # An overlay shows a file that it has just copied up under its old inode.
            if status.st_ctime_ns % 10**9 == nanoseconds or status.st_ino % _WORD == inode:
                current.append((offset, file))
    except (ValueError, IndexError, struct.error):
        return None
    return Index(name, tuple(current), tuple(modified))


def _entries(body: bytes) -> Iterator[tuple[int, bytes]]:
    version, count = struct.unpack_from(">II", body, 4)
    if version not in (2, 3):
        raise ValueError("its paths are compressed")
    offset = 12
    for _ in range(count):
        (flags,) = struct.unpack_from(">H", body, offset + _FLAGS_AT)
        start = offset + _FLAGS_AT + (4 if flags & _EXTENDED else 2)
        end = body.index(0, start)
        yield offset, body[start:end]
        offset += (end - offset + 8) // 8 * 8
    while offset < len(body):
        extension, size = struct.unpack_from(">4sI", body, offset)
        if extension == b"link":
            raise ValueError("it is split")
        offset += 8 + size


def _write_stat(body: bytearray, offset: int, ctime_ns: int, inode: int) -> None:
    struct.pack_into(">II", body, offset, *divmod(ctime_ns, 10**9))
    struct.pack_into(">I", body, offset + 20, inode % _WORD)
