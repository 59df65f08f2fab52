"""A shell case's live sandbox, and its snapshots."""

import posixpath
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from shlex import quote
from typing import TYPE_CHECKING, TypeVar

from spanmend.base import digest_of
from spanmend.cases.actions import Action, Observation
from spanmend.cases.files import Files
from spanmend.environments.protocol import Inventory, Verdict
from spanmend.environments.shell.changes import patch_of_changes
from spanmend.environments.shell.check import Listing, PreparedCheck, tampering_with_protected
from spanmend.environments.shell.commands import as_command
from spanmend.environments.shell.internal_commands import run_internal
from spanmend.environments.shell.inventory import take_inventory
from spanmend.environments.shell.pace import Pace
from spanmend.environments.shell.patched_files import differing
from spanmend.environments.shell.programs import reach_of
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.protocol import Machine, MachineSnapshot, SharingShowed, Writes

if TYPE_CHECKING:
    from spanmend.environments.shell.environment import ShellEnvironment

T = TypeVar("T")
_Past = tuple[Callable[["LiveShell"], object], ...]
"""All that has been done to a sandbox since its start state."""


@dataclass
class LiveShell:
    environment: "ShellEnvironment"
    machine: Machine
    protected: Listing
    """The check's protected paths, as they were after setup."""
    pace: Pace
    past: _Past | None = None
    """Only a fork of the kept start state needs one."""
    _writes: Writes | None = None

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        shell = replace(self.environment.shell, apart=apart)

        def run(live: LiveShell) -> Observation:
            with live.pace.step(reach_of(action)):
                return live.machine.run(as_command(action), shell)

        return self._do(run)

    def judge(self, *, put_back: bool = True) -> Verdict:
        """With `put_back`, a pass is tried again with the start state's test files."""
        return self._do(lambda live: live._judge(put_back))

    def differences(self) -> tuple[str, ...] | None:
        environment, digests = self.environment, self.environment.case.end_state
        try:
            files = environment.patched("the recorded patch", environment.case.patch, or_head=True)
            if files:
                digests = {file.path: file.digest for file in files if not file.link}
            if digests is None:
                return None
            return differing(self.machine, environment.shell.workdir, digests)
        except EnvironmentFailure as failure:
            environment.warn(f"the end state was not compared: {failure}")
            return None

    def inventory(self) -> Inventory | None:
        """Of the workdir. None once a step has replaced a program that would take it."""
        if self.environment.replaced_programs(self.machine).keys() - self.protected.keys():
            return None
        return take_inventory(self.machine, self.environment.shell.workdir)

    def patch(self) -> bytes:
        """What has changed in the workdir, against the case's `files`."""
        environment = self.environment
        return patch_of_changes(self.machine, environment.spec.files, environment.shell.workdir)

    def watch_writes(self) -> None:
        self.environment.files.note_start_state(self.machine, self.protected)
        self.environment.keep_start(self)
        self._writes = self.machine.watch_writes()

    def writes(self) -> Files:
        assert self._writes, "watch_writes comes first"
        files, self.environment.watched_at = self.environment.files, time.time()
        files.not_before = max(files.not_before, self.pace.not_before())
        return self._writes.since_last_time(files.store)

    def read(self, paths: Collection[str]) -> Files:
        return self.machine.read(paths, self.environment.files.store) if paths else {}

    def text_of(self, path: str) -> str:
        path = quote(posixpath.join(self.environment.shell.workdir, path))
        return run_internal(self.machine, "reading a file", f"[[ -f {path} ]] && cat -- {path}")

    def write(self, files: Files) -> None:
        def write(live: LiveShell) -> None:
            if any(file and file.mtime_ns is None for file in files.values()):
                live.pace.wait()
            live.environment.files.write(live.machine, files)

        if files:
            self._do(write)

    def is_at_rest(self) -> bool:
        return self.machine.is_at_rest()

    def files_key(self) -> str | None:
        """While a process lives, as a persistent shell does, only the workdir is looked at."""
        if not self.environment.shell.persistent and (key := self.machine.state_key()):
            return key
        return None if (files := self.inventory()) is None else digest_of(dict(files))

    def state_key(self) -> str | None:
        key = None if self.environment.forks_differ else self.machine.state_key()
        return digest_of([key, dict(self.protected)]) if key else None

    def snapshot(self) -> "ShellSnapshot | None":
        if not (files := self.machine.snapshot()):
            return None
        not_before = self.pace.not_before()
        return ShellSnapshot(self.environment, files, self.protected, not_before, self.past)

    def close(self) -> None:
        self.machine.close()

    def _do(self, deed: Callable[["LiveShell"], T]) -> T:
        """If it shows that the start state is shared, do all again on a plain copy of that."""
        try:
            done = deed(self)
        except SharingShowed:
            self.machine.close()
            plain, past, self.past = self.environment.start_with({}), self.past or (), None
            self.machine, self.pace = plain.machine, plain.pace
            for earlier in past:
                earlier(self)
            return deed(self)
        if self.past is not None:
            self.past += (deed,)
        return done

    def _judge(self, put_back: bool) -> Verdict:
        environment, machine = self.environment, self.machine
        if not ((check := environment.case.check) and environment.guard):
            raise EnvironmentFailure("the case has no check")
        if environment.spec.shell == "script":
            self.machine.run("exit", environment.shell)  # its EXIT trap is part of its work
        tests = environment.patched("the check's patch", check.patch)
        terms = PreparedCheck(check, environment.shell, self.protected, tests)
        if tests or check.files:
            self.pace.wait()
        if not check.live:
            machine.reboot()
        state = machine.state_key()
        if why := tampering_with_protected(machine, terms, environment.replaced_programs(machine)):
            return Verdict(passed=False, reason=why, state=state, tampered=True)
        verdict = environment.guard.judge(machine, terms, put_back=put_back)
        return verdict.model_copy(update={"state": state})


@dataclass(frozen=True)
class ShellSnapshot:
    environment: "ShellEnvironment"
    files: MachineSnapshot
    protected: Listing
    not_before: float
    past: _Past | None

    @property
    def size(self) -> int:
        return self.files.size

    def fork(self) -> LiveShell:
        machine, every_write = self.files.fork(), self.environment.every_write_counts
        pace = Pace(machine, every_write=every_write, not_before=self.not_before)
        return LiveShell(self.environment, machine, self.protected, pace, self.past)

    def close(self) -> None:
        self.files.close()
