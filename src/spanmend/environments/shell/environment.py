"""The shell environment: a case's commands, on any sandbox."""

from contextlib import closing
from dataclasses import dataclass, replace
from shlex import quote

from spanmend.base import digest_of
from spanmend.cases.actions import Action, Actions, Observation
from spanmend.cases.case import Case
from spanmend.cases.clock import tells_a_fork_apart
from spanmend.environments.protocol import Fidelity, Inventory, Verdict
from spanmend.environments.shell.changes import patch_of_changes
from spanmend.environments.shell.check import (
    Listing,
    PreparedCheck,
    list_protected,
    tampering_with_protected,
)
from spanmend.environments.shell.commands import as_command
from spanmend.environments.shell.guard import Guard
from spanmend.environments.shell.internal_commands import require_success, run_internal, unpack
from spanmend.environments.shell.inventory import take_inventory
from spanmend.environments.shell.normalisers import NORMALISERS
from spanmend.environments.shell.pace import Pace, every_write_counts
from spanmend.environments.shell.patched_files import (
    PatchedFile,
    as_actions,
    differing,
    patched_files,
)
from spanmend.environments.shell.programs import Reach, is_repeatable, reach_of, script_reach
from spanmend.environments.shell.spec import ShellSpec
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.choose import open_sandbox
from spanmend.sandboxes.protocol import Machine, MachineSnapshot, SandboxOptions, Shell
from spanmend.sandboxes.scripts import PROGRAMS

BASE_VARIABLES = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
}
_LOCALE = {"LANG": "C.UTF-8"}
_LEAST_SETUP_TIMEOUT = 600


class ShellEnvironment:
    fidelity = Fidelity(NORMALISERS)

    def __init__(self, case: Case, spec: ShellSpec, options: SandboxOptions) -> None:
        self.case = case
        self.spec = spec
        self.can_judge = case.check is not None
        self.warnings: tuple[str, ...] = ()
        if spec.network and not options.allow_network:
            self.warn("the case asks for the network, and ran without; see --allow-network")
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
        commands = [each.text for each in case.actions + case.reference if each.kind == "command"]
        check = case.check.command if case.check else ""
        self.forks_differ = any(map(tells_a_fork_apart, (*spec.setup, *commands, check)))
        """Then no state has a key: a snapshot's files grow old, and its pids start anew."""
        self.every_write_counts = every_write_counts(commands, spec.setup, check)
        self.check_may_vary = not is_repeatable(check)
        self.guard = None
        if case.check:
            self.guard = Guard(case.check, self.shell, self.start, self.reference)
        self._patched: dict[str, list[PatchedFile]] = {}

    def warn(self, warning: str) -> None:
        self.warnings = tuple(dict.fromkeys((*self.warnings, warning)))

    def reference(self) -> Actions:
        fixed = self.patched("the reference's patch", self.case.reference_patch)
        return self.case.reference + as_actions(fixed)

    def patched(self, what: str, patch: str | None) -> list[PatchedFile]:
        if patch and patch not in self._patched:
            with closing(self.start()) as live:
                applying = f"applying {what} to the start state"
                self._patched[patch] = patched_files(live.machine, self.shell, applying, patch)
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

    def start(self, *, confirming: bool = False) -> "LiveShell":
        machine = self._sandbox.boot()
        try:
            pace = Pace(machine, every_write=self.every_write_counts)
            return LiveShell(self, machine, self._set_up(machine, pace), pace)
        except BaseException:
            machine.close()
            raise

    def close(self) -> None:
        self._sandbox.close()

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


@dataclass(frozen=True)
class LiveShell:
    environment: ShellEnvironment
    machine: Machine
    protected: Listing
    """The check's protected paths, as they were after setup."""
    pace: Pace

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        shell = replace(self.environment.shell, apart=apart)
        with self.pace.step(reach_of(action)):
            return self.machine.run(as_command(action), shell)

    def judge(self, *, put_back: bool = True) -> Verdict:
        """With `put_back`, a pass is tried again with the start state's test files."""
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
            return Verdict(passed=False, reason=why, state=state)
        verdict = environment.guard.judge(machine, terms, put_back=put_back)
        if verdict.lacks:
            environment.warn(f"the check could not find the command {verdict.lacks}")
        return verdict.model_copy(update={"state": state})

    def differences(self) -> tuple[str, ...] | None:
        environment = self.environment
        try:
            files = environment.patched("the recorded patch", environment.case.patch)
            return differing(self.machine, environment.shell.workdir, files) if files else None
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
        return ShellSnapshot(self.environment, files, self.protected, self.pace.not_before())

    def close(self) -> None:
        self.machine.close()


@dataclass(frozen=True)
class ShellSnapshot:
    environment: ShellEnvironment
    files: MachineSnapshot
    protected: Listing
    not_before: float

    @property
    def size(self) -> int:
        return self.files.size

    def fork(self) -> LiveShell:
        machine, every_write = self.files.fork(), self.environment.every_write_counts
        pace = Pace(machine, every_write=every_write, not_before=self.not_before)
        return LiveShell(self.environment, machine, self.protected, pace)

    def close(self) -> None:
        self.files.close()
