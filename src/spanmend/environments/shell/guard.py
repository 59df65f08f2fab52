"""Hold a shell case's check to its tests, and test the check with the task's own solution."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Protocol

from spanmend.cases.actions import Action, Actions, Observation
from spanmend.cases.case import Check
from spanmend.environments.protocol import Verdict
from spanmend.environments.shell import guarded_files
from spanmend.environments.shell.check import PreparedCheck, run_check
from spanmend.environments.shell.objections import skipped_tests, tampering, vanished_tests
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.protocol import Machine, Shell


class _Started(Protocol):
    @property
    def machine(self) -> Machine: ...

    def step(self, action: Action) -> Observation: ...

    def judge(self, *, put_back: bool = True) -> Verdict: ...

    def close(self) -> None: ...


class Guard:
    """What it learns from the start state or the solution takes a sandbox, on first need only."""

    def __init__(
        self,
        check: Check,
        shell: Shell,
        start: Callable[[], _Started],
        reference: Callable[[], Actions],
    ) -> None:
        self._check, self._shell, self._start, self._reference = check, shell, start, reference
        self._at_start: guarded_files.Digests | None = None
        self._packed: dict[tuple[str, ...], bytes] = {}

    def note_start_state(self, machine: Machine) -> None:
        if self._at_start is None:
            self._at_start = guarded_files.list_guarded(machine, self._shell)

    def judge(self, machine: Machine, terms: PreparedCheck, *, put_back: bool) -> Verdict:
        """Run the check. If it passes, run it again with the start state's tests put back."""
        assert self._at_start is not None
        now = guarded_files.list_guarded(machine, self._shell)
        written = {file.path for file in terms.patched}
        changes = guarded_files.changes(self._at_start, now)
        changed = {path: digest for path, digest in changes.items() if path not in written}
        ours = (path for path in changed if path in self._at_start and not path.startswith("/"))
        paths = tuple(path for path in ours if put_back and not self._is_allowed(path))
        with ExitStack() as stack:
            # The first run may spoil the state for a second, so that gets a fork if there is one.
            snapshot = machine.snapshot() if paths and machine.state_key() else None
            if snapshot:
                stack.callback(snapshot.close)
            verdict = run_check(machine, terms).model_copy(update={"changed_tests": changed})
            if not (verdict.passed and paths):
                return verdict
            second = stack.enter_context(closing(snapshot.fork())) if snapshot else machine
            guarded_files.put_back(second, self._shell.workdir, paths, self._from_the_start(paths))
            again = run_check(second, terms)
        if again.passed and again.tests_passed != 0:
            return verdict
        if not snapshot and verdict.tests_passed and again.tests_passed is None:
            raise EnvironmentFailure("the check could not be run again with its tests put back")
        return verdict.model_copy(update={"needs_changed_tests": paths})

    def objection(self, passed: Verdict, recorded: Verdict | None) -> str | None:
        if why := tampering(passed, recorded.changed_tests if recorded else {}, self._is_allowed):
            return why
        if required := self._check.must_pass:  # the task names the tests that count
            return skipped_tests(passed, required, self._baselines(recorded), self._is_allowed)
        return vanished_tests(passed, next(self._baselines(recorded)), self._is_allowed)

    def _baselines(self, recorded: Verdict | None) -> Iterator[Verdict]:
        """Give the verdict before the change, and then that of the task's own solution."""
        yield recorded if recorded and recorded.tests_passed is not None else self._start_verdict
        if self._solution_verdict:
            yield self._solution_verdict

    def why_the_check_is_broken(self) -> str | None:
        if not (verdict := self._solution_verdict) or verdict.passed:
            return None
        ends = f". Its output ends:\n{verdict.output}" if verdict.output.strip() else ""
        return f"the task's own solution fails its check: {verdict.reason}{ends}"

    def _is_allowed(self, path: str) -> bool:
        if guarded_files.matches(path, self._check.unprotect):
            return True
        return bool((solved := self._solution_verdict) and path in solved.changed_tests)

    @cached_property
    def _solution_verdict(self) -> Verdict | None:
        return self._verdict_after(self._reference()) if self._check.solved_by_reference else None

    @cached_property
    def _start_verdict(self) -> Verdict:
        return self._verdict_after(())

    def _verdict_after(self, actions: Sequence[Action]) -> Verdict:
        with closing(self._start()) as live:
            for action in actions:
                live.step(action)
            return live.judge(put_back=False)

    def _from_the_start(self, paths: tuple[str, ...]) -> bytes:
        if paths not in self._packed:
            with closing(self._start()) as live:
                self._packed[paths] = guarded_files.pack(live.machine, self._shell.workdir, paths)
        return self._packed[paths]
