"""The shell environment: a case's commands, on any sandbox."""

import math
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from shlex import quote

from spanmend.cases.actions import Action, Actions
from spanmend.cases.case import Case
from spanmend.cases.clock import carries_times, tells_a_fork_apart
from spanmend.cases.files import Files
from spanmend.environments.protocol import Verdict
from spanmend.environments.shell.check import (
    Listing,
    list_protected,
)
from spanmend.environments.shell.guard import Guard
from spanmend.environments.shell.internal_commands import require_success, run_internal, unpack
from spanmend.environments.shell.live import LiveShell, ShellSnapshot
from spanmend.environments.shell.pace import Pace, every_write_counts
from spanmend.environments.shell.patched_files import (
    PatchedFile,
    as_actions,
    patched_files,
)
from spanmend.environments.shell.programs import (
    Reach,
    is_repeatable,
    reach_of,
    script_reach,
    without_messages,
)
from spanmend.environments.shell.spec import ShellSpec
from spanmend.environments.shell.workspace import ShellWorkspace
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.choose import open_sandbox
from spanmend.sandboxes.project import with_project
from spanmend.sandboxes.protocol import Machine, SandboxOptions, Shell
from spanmend.sandboxes.scripts import PROGRAMS

BASE_VARIABLES = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
}
_LOCALE = {"LANG": "C.UTF-8"}
_LEAST_SETUP_TIMEOUT = 600
_A_NEW_SECOND = 1.02
"""The clock of files lags a little."""


class ShellEnvironment:
    fidelity = ShellSpec.fidelity

    def __init__(self, case: Case, spec: ShellSpec, options: SandboxOptions) -> None:
        if spec.missing_image and not spec.image:
            raise EnvironmentFailure(
                f"it ran in the image of {spec.missing_image}, which the log does not hold. Give "
                "it as --image, or give --image host to run on this machine's programs instead"
            )
        self.case = case
        self.spec = spec
        self.can_judge = case.check is not None
        self.warnings: tuple[str, ...] = ()
        self.may_reach_the_network = options.allow_network
        if spec.network and not options.allow_network:
            self.warn("the case asks for the network, and ran without; see --allow-network")
        if spec.project or spec.tools:
            options = with_project(options, spec.project or "", spec.tools)
        self._sandbox = open_sandbox(options, spec.image, wants_network=spec.network)
        self.slow_to_fork = self._sandbox.name == "docker"
        image = self._sandbox.image
        self.ran_on = {"sandbox": self._sandbox.name, **({"image": image.digest} if image else {})}
        # An image has no locale unless it sets one, as in the container that was recorded.
        own = image.env if image and spec.image else {**(image.env if image else {}), **_LOCALE}
        self.shell = Shell(
            workdir=spec.workdir or (image and image.workdir) or "/app",
            env={**BASE_VARIABLES, **own, **spec.env},
            timeout=spec.timeout,
            persistent=spec.shell != "fresh",
            restarts=spec.shell != "script",
            login=spec.login,
        )
        actions = (*(each.action for each in case.steps if each.author == "agent"), *case.reference)
        commands = [without_messages(each.text) for each in actions if each.kind == "command"]
        check = case.check.command if case.check else ""
        self.forks_differ = any(map(tells_a_fork_apart, (*spec.setup, *commands, check)))
        """Then no state has a key: a snapshot's files grow old, and its pids start anew."""
        self.every_write_counts = every_write_counts(commands, spec.setup, check)
        self.check_may_vary = not is_repeatable(check)
        self._may_write_the_time = any(
            carries_times(e) or not is_repeatable(e) for e in (*spec.setup, *commands)
        )
        self.watched_at = 0.0
        """When writes were last read."""
        self.guard = None
        if case.check:
            self.guard = Guard(case.check, self.shell, self._start_quickly, self.reference)
        self._patched: dict[str, list[PatchedFile]] = {}
        self._kept: ShellSnapshot | None = None
        self._has_tried_to_keep = False
        # With the network on, what setup does there must be done again for every run of the steps.
        self.shares_its_start = not (
            self.forks_differ or self.slow_to_fork or options.allow_network
        )

    def warn(self, warning: str) -> None:
        self.warnings = tuple(dict.fromkeys((*self.warnings, warning)))

    def reference(self) -> Actions:
        fixed = self.patched("the reference's patch", self.case.reference_patch)
        return self.case.reference + as_actions(fixed)

    def patched(self, what: str, patch: str | None, *, or_head: bool = False) -> list[PatchedFile]:
        if patch and patch not in self._patched:
            with closing(self.start_with({})) as live:
                applying = f"applying {what} to the start state"
                self._patched[patch] = patched_files(
                    live.machine, self.shell, applying, patch, or_head=or_head
                )
        return self._patched[patch] if patch else []

    def replaced_programs(self, machine: Machine) -> Listing:
        """On the host's /usr there can be none."""
        return dict.fromkeys(machine.changed(PROGRAMS), "replaced") if self._sandbox.image else {}

    def instructions(self) -> str:
        if self.shell.persistent:
            return f"All steps run in one bash, which starts in {self.shell.workdir}."
        return f"Each step runs in a new bash, in {self.shell.workdir}."

    def beyond_repair(self) -> str | None:
        return self.guard.why_the_check_is_broken() if self.guard else None

    def only_reads(self, action: Action) -> bool:
        return reach_of(action, persistent=self.shell.persistent) == Reach.READS

    def objection(self, passed: Verdict, recorded: Verdict | None) -> str | None:
        return self.guard.objection(passed, recorded) if self.guard else None

    def start(self, *, confirming: bool = False) -> LiveShell:
        if confirming and self._may_write_the_time:
            # A change that fits only what was written in that very second must not be confirmed.
            time.sleep(max(0, math.floor(self.watched_at) + _A_NEW_SECOND - time.time()))
        machine = self._sandbox.boot()
        try:
            pace = Pace(machine, every_write=self.every_write_counts)
            return LiveShell(self, machine, self._set_up(machine, pace), pace)
        except BaseException:
            machine.close()
            raise

    def start_shared(self) -> LiveShell:
        if self.shares_its_start and not self._has_tried_to_keep:
            with ExitStack() as unless_used:
                self.keep_start(live := unless_used.enter_context(closing(self.start())))
                if not self._kept:
                    unless_used.pop_all()
                    return live
        return self._start_quickly()

    def keep_start(self, live: LiveShell) -> None:
        """Keep the very files that this sandbox starts with. Setup may make others next time."""
        if not self._has_tried_to_keep and (files := live.machine.keep_as_start()):
            self._kept = ShellSnapshot(self, files, live.protected, live.pace.not_before(), ())
        self._has_tried_to_keep = True

    @cached_property
    def files(self) -> ShellWorkspace:
        return ShellWorkspace(self, self._sandbox.new_store())

    def workspace(self) -> ShellWorkspace | None:
        return self.files if self.can_judge else None

    def start_with(self, files: Files) -> LiveShell:
        with ExitStack() as unless_ready:
            live = self._kept.fork() if self._kept else self.start()
            unless_ready.callback(live.close)
            if files:
                live.pace.put_off(self.files.not_before)
                live.write(files)
            unless_ready.pop_all()
        return live

    def close(self) -> None:
        self._sandbox.close()

    def _start_quickly(self) -> LiveShell:
        return self._kept.fork() if self._kept and self.shares_its_start else self.start()

    def _set_up(self, machine: Machine, pace: Pace) -> Listing:
        timeout = max(self.shell.timeout, _LEAST_SETUP_TIMEOUT)
        shell = replace(self.shell, timeout=timeout, persistent=False)
        run_internal(machine, "making the workdir", f"mkdir -p {quote(shell.workdir)}")
        if self.spec.files:
            unpack(machine, self.spec.files, shell.workdir)
        for number, command in enumerate(self.spec.setup, 1):
            with pace.step(script_reach(command)):
                require_success(f"setup command {number} ({command})", machine.run(command, shell))
        if not (self.case.check and self.guard):
            return {}
        self.guard.note_start_state(machine)
        protected, unmatched = list_protected(machine, self.case.check, shell.workdir)
        for pattern in unmatched:
            self.warn(
                f"protect: {pattern} matches nothing after setup, so it only forbids new files"
            )
        pristine = not (self.spec.setup or self.spec.files)
        return {**protected, **({} if pristine else self.replaced_programs(machine))}
