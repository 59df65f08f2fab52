"""Machines on Docker. A fork is a new container of the image, with a snapshot's files put in."""

import os
import sys
import termios
import time
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import join

from docker.types import LogConfig, Mount

from spanmend.cases.actions import Observation
from spanmend.cases.files import Files
from spanmend.files import file_digest
from spanmend.sandboxes import scratch
from spanmend.sandboxes.docker.caps import ContainerCaps
from spanmend.sandboxes.docker.changes import ContainerChanges, Original, apply_changes
from spanmend.sandboxes.docker.engine import Engine, failing_as
from spanmend.sandboxes.docker.janitor import Janitor
from spanmend.sandboxes.docker.link import BORN, DockerLink
from spanmend.sandboxes.docker.spare import SpareContainer
from spanmend.sandboxes.docker.streams import Streams
from spanmend.sandboxes.docker.writes import ContainerWrites
from spanmend.sandboxes.file_store import FileStore
from spanmend.sandboxes.image_archive import flatten
from spanmend.sandboxes.output import KEPT_BYTES
from spanmend.sandboxes.protocol import Image, Input, SandboxOptions, Shell
from spanmend.sandboxes.scripts import CONTROL, PROGRAMS
from spanmend.sandboxes.session import Session
from spanmend.sandboxes.terminal import joined_terminal

DEFAULT_IMAGE = "python:3.12"
_MARK = f"{CONTROL}/mark"
_FAILED = "the Docker sandbox failed"


class Docker:
    name = "docker"

    def __init__(self, options: SandboxOptions, image: str | Path | None = None) -> None:
        self.options = options
        self.original: Original | None = None
        with ExitStack() as cleanup, failing_as(_FAILED):
            self.engine = cleanup.enter_context(Engine())
            self.scratch = cleanup.enter_context(closing(scratch.Scratch()))
            self._labels = cleanup.enter_context(closing(Janitor())).labels
            self.image, self._id = self._find(image or DEFAULT_IMAGE)
            config = self.engine.api.inspect_image(self._id).get("Config") or {}
            self.has_volumes = bool(config.get("Volumes"))
            self.containers = cleanup.enter_context(closing(SpareContainer(self._start_container)))
            self._cleanup = cleanup.pop_all()

    def boot(self) -> "DockerMachine":
        return DockerMachine(self, None)

    def new_store(self) -> FileStore:
        return FileStore(self.scratch.new_folder())

    def _start_container(self) -> DockerLink:
        memory = round(self.options.max_memory * 1024**3)
        host = self.engine.api.create_host_config(
            auto_remove=True,
            init=False,
            network_mode="host" if self.options.allow_network else "none",
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=self.options.max_processes,
            cap_drop=["MKNOD", "NET_RAW"],
            security_opt=["no-new-privileges"],
            log_config=LogConfig(type="none"),
            mounts=[
                Mount(str(place), str(source), type="bind", read_only=True)
                for place, source in self.options.read_only.items()
            ],
        )
        return DockerLink(self.engine, self._id, self._labels, host)

    def close(self) -> None:
        with failing_as(_FAILED):
            self._cleanup.close()

    def _find(self, image: str | Path) -> tuple[Image, str]:
        if isinstance(image, str):
            return (found := self.engine.image(image)), found.digest
        # Not `load`, with which an archive could take over the name of one of the user's images.
        with (flat := self.scratch.new_folder() / "flat.tar").open("wb") as file:
            found = flatten(image, f"sha256:{file_digest(image)}", file)
        labels = [f"LABEL {name}={value}" for name, value in self._labels.items()]
        self.engine.api.import_image_from_file(str(flat), changes=labels)
        flat.unlink()
        owned = {"label": [f"{name}={value}" for name, value in self._labels.items()]}
        for imported in self.engine.api.images(filters=owned):
            return found, imported["Id"]
        raise OSError("the engine did not take the image")


@dataclass(frozen=True)
class DockerSnapshot:
    sandbox: Docker
    changes: ContainerChanges

    @property
    def size(self) -> int:
        return self.changes.size

    def fork(self) -> "DockerMachine":
        return DockerMachine(self.sandbox, self.changes)

    def close(self) -> None:
        scratch.remove(self.changes.archive.parent)


class DockerMachine:
    def __init__(self, sandbox: Docker, changes: ContainerChanges | None) -> None:
        self._sandbox = sandbox
        self._folder = sandbox.scratch.new_folder()
        self._keyed: ContainerChanges | None = None
        with failing_as(_FAILED), ExitStack() as cleanup:
            self._link = cleanup.enter_context(closing(sandbox.containers.take()))
            self._session = Session(
                self._link, ContainerCaps(sandbox.options, sandbox.engine, self._link)
            )
            if not sandbox.has_volumes and sandbox.original is None:
                sandbox.original = Original(self._session, [*sandbox.options.read_only])
            if changes:
                apply_changes(self._session, changes)
            cleanup.pop_all()

    def run(
        self, command: str, shell: Shell, *, stdin: Input = None, keep: int = KEPT_BYTES
    ) -> Observation:
        with failing_as(_FAILED):
            return self._session.run(command, shell, stdin, keep)

    def interact(self, shell: Shell) -> None:
        api = self._sandbox.engine.api
        place = self.run('export -p; printf "cd %q" "$PWD"', shell).output
        # It waits for a line, since the SDK loses what is printed as it attaches.
        command = ["env", "-i", "bash", "-c", f'{place}; read -rs; exec "$BASH"']
        with failing_as(_FAILED):
            started = api.exec_create(self._link.container, command, stdin=True, tty=True)["Id"]
            with closing(Streams(api.exec_start(started, tty=True, socket=True))) as streams:
                with suppress(OSError):
                    api.exec_resize(started, *termios.tcgetwinsize(sys.stdin))
                inner = streams.socket
                inner.sendall(b"\n")
                with joined_terminal(inner.fileno(), inner.recv, inner.sendall) as relay:
                    relay.join()

    def reboot(self) -> None:
        with failing_as(_FAILED):
            self._link.processes.kill_newcomers(earlier=())
            # Emptied by a builtin first, or `rm` itself would load what it names.
            self._link.ask(
                "[[ ! -f /etc/ld.so.preload ]] || : > /etc/ld.so.preload; "
                "rm -rf /etc/ld.so.preload /dev/shm/* /dev/shm/.[!.]*"
            )

    def changed(self, paths: Collection[str]) -> list[str]:
        with failing_as(_FAILED):
            listed = self._link.ask(f"TZ=UTC stat -c '%z|%n' {join([BORN, *paths])}")
        times = dict(
            line.split("|", 1)[::-1] for line in os.fsdecode(listed).splitlines() if "|" in line
        )
        if BORN not in times:  # stat itself was replaced
            return sorted(paths)
        return sorted(path for path in paths if times.get(path, "") > times[BORN])

    def mark_time(self) -> None:
        with failing_as(_FAILED):
            self._link.ask(f": > {_MARK}; read -t 0.01 -u 5")  # so that a write is newer than it

    def next_second(self) -> float:
        """A whole second from now, since the engine's clock need not be ours."""
        look = f"find / /dev/shm -xdev -type f -cnewer {_MARK} -print -quit || echo cannot tell"
        with failing_as(_FAILED):
            began = time.time()
            return began + 1 if self._link.ask(look) else 0

    def is_at_rest(self) -> bool:
        with failing_as(_FAILED):
            return not self._link.processes.parents()

    def state_key(self) -> str | None:
        self._keyed = None if self._sandbox.options.allow_network else self._changes()
        return self._keyed.digest if self._keyed else None

    def snapshot(self) -> DockerSnapshot | None:
        return self._kept(self._keyed) if self._keyed and not self._keyed.has_git_index else None

    def keep_as_start(self) -> DockerSnapshot | None:
        self._keyed = None
        return self._kept(changes) if (changes := self._changes()) else None

    def watch_writes(self) -> ContainerWrites:
        return ContainerWrites(self._session, [*self._sandbox.options.read_only])

    def read(self, paths: Collection[str], store: FileStore) -> Files:
        with failing_as(_FAILED):
            return store.fetch(self._session, paths)

    def _changes(self) -> ContainerChanges | None:
        with failing_as(_FAILED):
            busy = self._link.processes.parents()
            if busy or not self._sandbox.original or self.changed(PROGRAMS):
                return None
            archive = self._folder / "changes.tar"
            archive.unlink(missing_ok=True)  # a snapshot may share it
            return self._sandbox.original.read_changes(self._session, archive)

    def _kept(self, changes: ContainerChanges) -> DockerSnapshot:
        with failing_as(_FAILED):
            kept = self._sandbox.scratch.new_folder() / "changes.tar"
            kept.hardlink_to(changes.archive)
        return DockerSnapshot(self._sandbox, replace(changes, archive=kept))

    def close(self) -> None:
        scratch.remove(self._folder)
        with failing_as(_FAILED):
            self._link.close()
