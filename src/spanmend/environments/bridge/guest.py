"""The guest's end of the bridge. In the sandbox this file is the module `spanmend_bridge`.

It runs in the environment's own Python, so it keeps to 3.9 and the standard library.
"""

from __future__ import annotations

import json
import os
import re
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any

__all__ = ["serve"]

# Not stdin and stdout, which the agent's code may read and print to.
_REQUESTS, _REPLIES = 3, 4
_MOST_ROUNDS = 200
_OPTIONAL = ("instructions", "reference", "versions", "tools")


def serve(make_world: Callable[[dict[str, Any]], Any]) -> None:
    """Make one world from the case's config, and answer for it until the sandbox ends.

    It has `step(action) -> (exit_code, output)` and `judge() -> (passed, reason)`. It may have
    `instructions()`, `reference()`, `versions()` and `progress()`. If it has `save()`, which gives
    its state as JSON, then `judge(saved)` is asked of a new world in a sandbox where no action ran.
    """
    for descriptor in (_REQUESTS, _REPLIES):
        os.set_inheritable(descriptor, False)
    with os.fdopen(_REQUESTS, "rb") as requests, os.fdopen(_REPLIES, "wb") as replies:
        _Guest(make_world).answer(requests, replies)


class _Guest:
    def __init__(self, make_world: Callable[[dict[str, Any]], Any]) -> None:
        self._make_world = make_world
        self._world: Any = None
        self._folder, self._variables = Path.cwd(), dict(os.environ)
        self._fork: Any = None
        self._processes: set[int] = set()

    def answer(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        for line in requests:
            request = json.loads(line)
            if self._fork and request["method"] != "end":
                self._fork.write(line)
                self._fork.flush()
                reply = (
                    self._fork.readline() or _failure(request, "its process died").encode() + b"\n"
                )
            else:
                reply = self.reply_to(request).encode(errors="replace") + b"\n"
            replies.write(reply)
            replies.flush()

    def reply_to(self, request: dict[str, Any]) -> str:
        try:
            method = request["method"]
            owner = (
                self if method in ("start", "describe", "preload", "fork", "end") else self._world
            )
            value = getattr(owner, method)(*request["arguments"])
            return json.dumps({"id": request["id"], "value": value}, ensure_ascii=False)
        except BaseException as error:  # sys.exit too, whose words are all there is to say
            has_words = isinstance(error, SystemExit) and isinstance(error.code, str)
            return _failure(request, str(error) if has_words else _told(error))

    def start(self, config: dict[str, Any]) -> None:
        self._world = self._make_world(config)

    def describe(self) -> dict[str, Any]:
        world = self._world
        told = {name: getattr(world, name)() for name in _OPTIONAL if hasattr(world, name)}
        has = {"saves": hasattr(world, "save"), "reports": hasattr(world, "progress")}
        return {**told, **has, "libraries": self._libraries()}

    def preload(self, libraries: list[str]) -> bool:
        """Import them, and say whether a fork of this process is as good as a new one."""
        before = _shared_with_a_fork()
        for name in libraries:
            with suppress(Exception):
                import_module(name)
        return before == _shared_with_a_fork() and len(_numbers_in("/proc/self/task")) == 1

    def fork(self) -> None:
        """Until `end`, requests go to a new process."""
        self._processes = _numbers_in("/proc")
        ours, theirs = socket.socketpair()
        if os.fork() == 0:
            try:
                ours.close()
                for descriptor in (_REQUESTS, _REPLIES):
                    os.close(descriptor)
                os.chdir(self._folder)  # it may have been made anew
                _Guest(self._make_world).answer(theirs.makefile("rb"), theirs.makefile("wb"))
            finally:
                os._exit(0)
        self._fork = ours.makefile("rwb")
        ours.close()
        theirs.close()

    def end(self) -> bool:
        """End the fork and all that it started. Say whether nothing is left of them but files."""
        for _ in range(_MOST_ROUNDS):
            if not (left := _numbers_in("/proc") - self._processes):
                break
            for process in left:
                with suppress(OSError):
                    os.kill(process, signal.SIGKILL)
                    os.waitpid(process, 0)
        with suppress(OSError):
            self._fork.close()
        self._fork = None
        tables = Path("/proc/sysvipc").glob("*")
        is_shared = any(Path("/dev/shm").glob("*")) or any(
            e.read_text().count("\n") > 1 for e in tables
        )
        return not (left or is_shared)

    def _libraries(self) -> list[str]:
        """Name the installed modules that are loaded, unless a variable was set for them."""
        if dict(os.environ) != self._variables:
            return []
        files = ((name, getattr(each, "__file__", None)) for name, each in [*sys.modules.items()])
        installed = (sys.prefix, sys.base_prefix)
        return [
            name for name, file in files if isinstance(file, str) and file.startswith(installed)
        ]


def _told(error: BaseException) -> str:
    """Leave out the frames that only lead here, or through Python's importing."""
    told = traceback.TracebackException.from_exception(error)
    theirs = [e for e in told.stack if not re.search(r"importlib|/spanmend_\w+\.py$", e.filename)]
    told.stack[:] = theirs or told.stack[-1:]
    return "".join(told.format())


def _failure(request: dict[str, Any], why: str) -> str:
    return json.dumps({"id": request["id"], "error": why})


def _numbers_in(folder: str) -> set[int]:
    return {int(name) for name in os.listdir(folder) if name.isdecimal()}  # noqa: PTH208


def _shared_with_a_fork() -> tuple[set[int], list[str]]:
    """Give its open files, and the memory that it shares and may write."""
    maps = Path("/proc/self/maps").read_text().splitlines()
    return _numbers_in("/proc/self/fd"), [line for line in maps if " rw-s " in line]
