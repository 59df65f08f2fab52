"""Notice when a program renames a folder of a shared layer.

An overlay refuses such a rename, which works on a plain copy, and the refusal leaves no trace. So
the machine runs under a seccomp filter that shows each rename to the host before it goes ahead.
See seccomp_unotify(2). The filter forbids nothing, and is no part of the confinement.
"""

import ctypes
import fcntl
import os
import platform
import select
import struct
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class _Calls(NamedTuple):
    """The numbers of one architecture's system calls."""

    architecture: int
    seccomp: int
    renameat: int
    renameat2: int
    rename: int | None = None


_CALLS = {
    "x86_64": _Calls(0xC000003E, 317, 264, 316, 82),
    "aarch64": _Calls(0xC00000B7, 277, 38, 276),
}.get(platform.machine())
_OPENAT2, _RESOLVE_IN_ROOT, _AT_FDCWD, _RENAME_EXCHANGE = 437, 0x10, -100, 2
_NO_NEW_PRIVS, _SET_MODE_FILTER, _NEW_LISTENER, _CONTINUE = 38, 1, 8, 1
_LOAD, _JUMP_IF_EQUAL, _RETURN, _ALLOW, _NOTIFY = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FC00000
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTICE = struct.Struct("=QI4xiI8x6Q")
"""Its id, the process, the call, the architecture and the arguments."""
_LONGEST_PATH = 4096
_LIBC = ctypes.CDLL(None, use_errno=True)

Process = subprocess.Popen[bytes]


class RenameWatch:
    """A filter passes from a thread to what it starts, so each machine has a thread of its own."""

    def __init__(self, layer: Path) -> None:
        self.saw_one = False
        """It is also set if one may have been missed."""
        self._layer = layer

    def start(self, spawn: Callable[[], Process]) -> Process:
        """Start the machine under the watch, which ends with it. Raises OSError if it cannot."""
        started: Future[Process] = Future()
        threading.Thread(target=self._watch, args=(spawn, started), daemon=True).start()
        return started.result()

    def _watch(self, spawn: Callable[[], Process], started: Future[Process]) -> None:
        descriptors = []
        try:
            descriptors.append(listener := _listen())
            process = spawn()
            descriptors.append(os.pidfd_open(process.pid))
            started.set_result(process)
            waiting = select.poll()
            for each in descriptors:
                waiting.register(each, select.POLLIN)
            while dict(waiting.poll()).keys() == {listener}:
                self._answer(listener)
        except Exception as error:
            self.saw_one = True
            if not started.done():
                started.set_exception(error)
        finally:
            for each in descriptors:
                os.close(each)

    def _answer(self, listener: int) -> None:
        with suppress(FileNotFoundError, InterruptedError):  # the call was given up meanwhile
            fcntl.ioctl(listener, _RECEIVE, notice := bytearray(_NOTICE.size))
            id, pid, call, architecture, *arguments = _NOTICE.unpack(notice)
            try:
                self.saw_one = self.saw_one or self._is_refused(pid, call, architecture, arguments)
            except (OSError, OverflowError):
                self.saw_one = True
            fcntl.ioctl(listener, _SEND, bytearray(struct.pack("=QqiI", id, 0, 0, _CONTINUE)))

    def _is_refused(self, pid: int, call: int, architecture: int, arguments: list[int]) -> bool:
        assert _CALLS
        if architecture != _CALLS.architecture:  # its calls have other numbers
            return True
        moved = [(_AT_FDCWD, arguments[0]) if call == _CALLS.rename else (*arguments[:2],)]
        if call == _CALLS.renameat2 and arguments[4] & _RENAME_EXCHANGE:
            moved.append((*arguments[2:4],))
        folders = (_folder_named(pid, ctypes.c_int(at).value, address) for at, address in moved)
        return any(folder and Path(f"{self._layer}{folder}").is_dir() for folder in folders)


def _listen() -> int:
    """Put this thread under the filter, and return the descriptor on which its notices come."""
    if not _CALLS:
        raise OSError(f"renames cannot be watched on {platform.machine()}")
    calls = [each for each in (_CALLS.rename, _CALLS.renameat, _CALLS.renameat2) if each]
    program = [
        (_LOAD, 0, 0, 4),
        (_JUMP_IF_EQUAL, 0, len(calls) + 2, _CALLS.architecture),
        (_LOAD, 0, 0, 0),
        *((_JUMP_IF_EQUAL, len(calls) - index, 0, call) for index, call in enumerate(calls)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _NOTIFY),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    _LIBC.prctl(_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return _call(_CALLS.seccomp, _SET_MODE_FILTER, _NEW_LISTENER, header)


def _folder_named(pid: int, at: int, address: int) -> str | None:
    """Resolve a path as the process that gave it would. None means that it is no folder."""
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        given = os.pread(memory.fileno(), _LONGEST_PATH, address).partition(b"\0")[0]
    if not given.startswith(b"/"):
        base = Path(f"/proc/{pid}", "cwd" if at == _AT_FDCWD else f"fd/{at}").readlink()
        given = b"%s/%s" % (bytes(base), given)
    how = struct.pack("=QQQ", os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, 0, _RESOLVE_IN_ROOT)
    opened = [os.open(f"/proc/{pid}/root", os.O_PATH)]
    try:
        opened.append(_call(_OPENAT2, opened[0], given, how, len(how)))
        return str(Path(f"/proc/self/fd/{opened[1]}").readlink())
    except (FileNotFoundError, NotADirectoryError):
        return None
    finally:
        for each in opened:
            os.close(each)


def _call(*arguments: int | bytes) -> int:
    words = (each if isinstance(each, bytes) else ctypes.c_long(each) for each in arguments)
    if (result := int(_LIBC.syscall(*words))) < 0:
        raise OSError(error := ctypes.get_errno(), os.strerror(error))
    return result
