"""The host's own ends of a guest's two pipes. They spare a command for each request."""

import os
import select
import time
from pathlib import Path

from spanmend.environments.shell.internal_commands import LARGEST_ANSWER

_QUICK = 0.05
"""In seconds. A longer wait is left to a command, since only that is held to the caps."""


class Pipes:
    def __init__(self, folder: Path) -> None:
        """Open them before the guest starts, which could put links in their places."""
        self._requests = os.open(folder / "requests", os.O_RDWR | os.O_NONBLOCK)
        self._replies = os.open(folder / "replies", os.O_RDONLY | os.O_NONBLOCK)
        self._ready = select.poll()
        self._ready.register(self._replies, select.POLLIN)

    def send(self, request: bytes) -> bool:
        """Say whether it was short enough to be sent at once."""
        try:
            return len(request) <= select.PIPE_BUF and bool(os.write(self._requests, request))
        except BlockingIOError:
            return False

    def quick_reply(self, timeout: float) -> bytes:
        """Give nothing unless the reply begins at once."""
        reply, deadline = bytearray(), time.monotonic() + timeout
        while not reply.endswith(b"\n") and len(reply) <= LARGEST_ANSWER:
            wait = max(0, deadline - time.monotonic()) if reply else _QUICK
            if not self._ready.poll(1000 * wait) or not (chunk := self._read()):
                break
            reply += chunk
        return bytes(reply)

    def close(self) -> None:
        for descriptor in (self._requests, self._replies):
            os.close(descriptor)

    def _read(self) -> bytes:
        try:
            return os.read(self._replies, 1 << 20)
        except BlockingIOError:
            return b""
