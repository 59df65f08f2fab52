"""The InterCode-Bash environment: a shell's files, a folder, and the last output."""

import re
from dataclasses import dataclass, replace

from spanmend.base import digest_of
from spanmend.cases.actions import Action, Actions, Command, Observation
from spanmend.cases.case import Case
from spanmend.environments.intercode import repository, reward
from spanmend.environments.intercode.commands import LARGEST_OUTPUT, TIMED_OUT, run_step
from spanmend.environments.intercode.gold import Gold
from spanmend.environments.intercode.spec import InterCodeSpec
from spanmend.environments.protocol import Verdict
from spanmend.environments.shell.environment import ShellEnvironment
from spanmend.environments.shell.live import LiveShell, ShellSnapshot
from spanmend.environments.shell.programs import Reach, reach_of
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.output import KEPT_BYTES, OutputBuffer
from spanmend.sandboxes.protocol import HOST_IMAGE, SandboxOptions


class InterCodeEnvironment:
    fidelity = InterCodeSpec.fidelity

    def __init__(self, case: Case, spec: InterCodeSpec, options: SandboxOptions) -> None:
        if spec.image in (None, HOST_IMAGE) and not (spec.files or spec.setup):
            raise EnvironmentFailure(repository.NO_START_STATE)
        self._case = case
        self._spec = spec
        inner = spec.as_shell()
        self.shell = ShellEnvironment(Case(id=case.id, environment=inner, steps=()), inner, options)
        self.gold = None if spec.gold is None else Gold(self.shell, spec.gold)
        self.can_judge = self.gold is not None
        self.ran_on = self.shell.ran_on
        self.slow_to_fork = self.shell.slow_to_fork

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.shell.warnings

    def reference(self) -> Actions:
        gold = self._spec.gold
        return self._case.reference or (() if gold is None else (Command(text=gold),))

    def instructions(self) -> str:
        return (
            "Each step runs in a new bash, at first in /. A step `cd FOLDER`, with nothing after "
            "it, moves the later ones. Double quotes are mangled, so use single ones. The changed "
            "files and the last step's output are judged."
        )

    def beyond_repair(self) -> str | None:
        return self.gold.why_unfit() if self.gold else None

    def only_reads(self, action: Action) -> bool:
        return reach_of(action, persistent=str(action).startswith("cd")) == Reach.READS

    def start(self, *, confirming: bool = False) -> "LiveInterCode":
        # Until a step has run, InterCode's last output is the task itself.
        place = _Place("/", Observation(exit_code=0, output=self._case.task or ""))
        return LiveInterCode(self, repository.start_committed(self.shell), place, confirming)

    def close(self) -> None:
        self.shell.close()


@dataclass(frozen=True)
class _Place:
    """The state that InterCode keeps outside the machine."""

    folder: str
    last: Observation

    @property
    def output(self) -> str | None:
        """None if only a part of it was kept."""
        if self.last.timed_out:
            return TIMED_OUT
        return None if self.last.clipped else self.last.output


@dataclass
class LiveInterCode:
    environment: InterCodeEnvironment
    shell: LiveShell
    place: _Place
    confirming: bool = False

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        """Never apart: the verdict reads both streams as one."""
        if not isinstance(action, Command):
            raise EnvironmentFailure(f"InterCode cannot run an action of kind {action.kind}")
        machine, shell = self.shell.machine, self.environment.shell.shell
        if re.search(r"\bgit\b", action.text):
            repository.restore_index(machine)
        with self.shell.pace.step(reach_of(action)):
            seen, folder = run_step(machine, shell, self.place.folder, action.text)
        self.place = _Place(folder, seen)
        return _of_usual_size(seen)

    def judge(self) -> Verdict:
        if (gold := self.environment.gold) is None:
            raise EnvironmentFailure("the case has no gold command")
        if self.place.output is None:
            raise EnvironmentFailure(f"the last output has more than {LARGEST_OUTPUT} bytes")
        run = reward.Effect(self.place.output, repository.read_changes(self.shell.machine))
        verdict = reward.judge(run, gold.effect)
        if verdict.passed and self.confirming:
            verdict = reward.judge(run, gold.run())
        # A slow machine can cause a timeout, so the search must not take it for a sure failure.
        return verdict.model_copy(update={"timed_out": self.place.last.timed_out})

    def differences(self) -> None:
        return None

    def files_key(self) -> str | None:
        return self.shell.machine.state_key()

    def state_key(self) -> str | None:
        key, place = self.shell.state_key(), self.place
        return digest_of([key, place.folder, place.output, place.last.timed_out]) if key else None

    def snapshot(self) -> "InterCodeSnapshot | None":
        files = self.shell.snapshot()
        return InterCodeSnapshot(replace(self), files) if files else None

    def close(self) -> None:
        self.shell.close()


@dataclass(frozen=True)
class InterCodeSnapshot:
    origin: LiveInterCode
    files: ShellSnapshot

    @property
    def size(self) -> int:
        return self.files.size + len(self.origin.place.last.output)

    def fork(self) -> LiveInterCode:
        return replace(self.origin, shell=self.files.fork())

    def close(self) -> None:
        self.files.close()


def _of_usual_size(seen: Observation) -> Observation:
    """The verdict needs the whole output, and the trace does not."""
    kept = OutputBuffer(KEPT_BYTES)
    kept.write(seen.output.encode())
    short = kept.observation(seen.exit_code)
    return short.model_copy(update={"clipped": seen.clipped or short.clipped})
