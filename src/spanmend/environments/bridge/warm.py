"""Start a guest's world cheaply, in a fork of a process that has only imported its libraries.

The world is made anew in each fork, so no variable, thread or connection of one is in the next.
What it wrote is put back. If anything else is left of it, its machine is not used again.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial

from pydantic import StrictBool, TypeAdapter

from spanmend.environments.bridge.channel import ANYTHING, HOME, WORLD, Channel
from spanmend.environments.bridge.launcher import Launcher
from spanmend.environments.shell.internal_commands import run_internal, unpack
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.file_store import FileStore
from spanmend.sandboxes.protocol import Machine, Writes

_FLAG = TypeAdapter(StrictBool)
_EMPTY_AT_FIRST = ("/tmp/", "/root/.cache/", "/root/.npm/")


@dataclass(frozen=True)
class _Warm:
    machine: Machine
    channel: Channel
    writes: Writes


class WarmGuests:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher, self._idle = launcher, list[_Warm]()
        self._store: FileStore | None = None
        self._may_preload = True

    def take(self) -> tuple[Channel, Callable[[], None]]:
        """Give a channel to a new world, and what to call in place of closing that."""
        warm = self._idle.pop() if self._idle else self._new()
        with ExitStack() as unless_started:
            unless_started.callback(warm.machine.close)
            warm.channel.call("fork", gives=ANYTHING)
            warm.channel.call("start", self._launcher.guest.config, gives=ANYTHING)
            unless_started.pop_all()
        return warm.channel, partial(self._give_back, warm)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().machine.close()

    def _new(self) -> _Warm:
        """Each fork imports the libraries itself if that starts a thread, or opens a file."""
        libraries = self._launcher.description().libraries if self._may_preload else ()
        machine, channel = self._launcher.new_process(direct=True)
        with ExitStack() as unless_fit:
            unless_fit.callback(machine.close)
            warm = _Warm(machine, channel, machine.watch_writes())
            is_fit = channel.call("preload", [*libraries], gives=_FLAG) and not self._written(warm)
            if is_fit:
                unless_fit.pop_all()
                return warm
        if not libraries:
            raise EnvironmentFailure("this Python starts threads or writes files before any import")
        self._may_preload = False
        return self._new()

    def _give_back(self, warm: _Warm) -> None:
        with suppress(EnvironmentFailure):
            if warm.channel.call("end", gives=_FLAG) and self._put_back(warm):
                self._idle.append(warm)
                return
        warm.machine.close()

    def _put_back(self, warm: _Warm) -> bool:
        if not (written := self._written(warm)):
            return True
        elsewhere = [path for path in written if not f"{path}/".startswith(f"{WORLD}/")]
        if not all(path.startswith(_EMPTY_AT_FIRST) for path in elsewhere):
            return False
        listed = b"\0".join(map(os.fsencode, [WORLD, *elsewhere]))
        run_internal(warm.machine, "clearing a world", f"xargs -0 rm -rf && mkdir {WORLD}", listed)
        if files := self._launcher.guest.files:
            unpack(warm.machine, files, WORLD)
        self._written(warm)
        return True

    def _written(self, warm: _Warm) -> list[str]:
        """Left out are the folders that only hold others, and the file with what it printed."""
        self._store = self._store or self._launcher.new_store()
        found = warm.writes.since_last_time(self._store)
        return [
            path
            for path in found
            if f"{path}/" not in (*_EMPTY_AT_FIRST, "/root/", f"{HOME}/printed/")
        ]
