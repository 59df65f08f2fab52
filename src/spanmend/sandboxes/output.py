"""Output of any size in bounded memory."""

import hashlib

from spanmend.cases.actions import Clipped, Observation

KEPT_BYTES = 256 * 1024


class OutputBuffer:
    """Keeps the head and the tail of a stream, and counts and hashes all of it."""

    def __init__(self, keep: int) -> None:
        self._half = keep // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0
        self._hash = hashlib.sha256()

    def write(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._hash.update(chunk)
        room = self._half - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -self._half]

    def text(self) -> str:
        gap = f"\n[{self._dropped} bytes left out]\n".encode() if self._dropped else b""
        return (self._head + gap + self._tail).decode(errors="replace")

    def observation(self, exit_code: int | None) -> Observation:
        whole = Clipped(bytes=self._size, sha256=self._hash.hexdigest()) if self._dropped else None
        return Observation(exit_code=exit_code, output=self.text(), clipped=whole)

    @property
    def _dropped(self) -> int:
        return self._size - len(self._head) - len(self._tail)
