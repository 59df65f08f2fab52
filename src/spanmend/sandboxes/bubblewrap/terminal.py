"""Join the user's terminal to one inside a machine."""

import fcntl
import os
import select
import struct
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_TIOCGPTN, _TIOCSPTLCK = 0x80045430, 0x40045431


@contextmanager
def joined_terminal(dev: Path) -> Iterator[str]:
    """Yields the inner terminal's path. The machine never holds the user's own terminal, so
    nothing inside can type into it."""
    user = sys.stdin.fileno()
    inner = os.open(dev / "pts/ptmx", os.O_RDWR | os.O_NOCTTY)
    fcntl.ioctl(inner, _TIOCSPTLCK, struct.pack("i", 0))
    (number,) = struct.unpack("i", fcntl.ioctl(inner, _TIOCGPTN, struct.pack("i", 0)))
    termios.tcsetwinsize(inner, termios.tcgetwinsize(user))
    settings = termios.tcgetattr(user)
    done = threading.Event()
    relay = threading.Thread(target=_relay, args=(user, inner, done), daemon=True)
    tty.setraw(user, termios.TCSANOW)
    relay.start()
    try:
        yield f"/dev/pts/{number}"
    finally:
        done.set()
        relay.join(timeout=1)
        termios.tcsetattr(user, termios.TCSADRAIN, settings)
        os.close(inner)


def _relay(user: int, inner: int, done: threading.Event) -> None:
    targets = {user: inner, inner: sys.stdout.fileno()}
    try:
        while (ready := select.select(list(targets), [], [], 0.05)[0]) or not done.is_set():
            for source in ready:
                os.write(targets[source], os.read(source, 4096))
    except OSError:  # the inner terminal reads as an error once its shell has left
        return
