"""Verdicts by test: what fails at the end, and what another state mends or breaks."""

import re
from collections.abc import Sequence
from functools import cache

from spanmend.environments.protocol import Verdict
from spanmend.environments.test_names import NESTED, is_nested, short_name, within
from spanmend.execution.states import States
from spanmend.explaining.nested_results import NestedResults, ran
from spanmend.records.explanation import WHOLE_CHECK


class Outcomes:
    def __init__(
        self, states: States, earlier: Sequence[Verdict], failing: tuple[str, ...] | None = None
    ) -> None:
        """`earlier` holds the verdicts on the run's other states, in order. They help to tell which
        tests fail at the end, unless those are given."""
        self._states, self._end = states, states.end
        self._has_a_runner = any(each.tests_passed is not None for each in (*earlier, self._end))
        self._failing = self._failing_at_the_end(earlier) if failing is None else failing
        self._most_ran = max(map(ran, (*earlier, self._end)))
        self._added_at = cache(self._step_that_added)
        self._is_sealed = failing is not None
        self._nested = NestedResults(states)

    @property
    def failing(self) -> tuple[str, ...]:
        return tuple(test for test in self._failing if test not in self._states.flaky)

    @property
    def none_ran(self) -> bool:
        """Say whether the check stopped before it came to any of the failing tests."""
        is_named = self._failing != (WHOLE_CHECK,) and not self._end.tests_passed
        return is_named and self._end.tests.keys().isdisjoint(self._failing)

    def can_tell(self, verdict: Verdict | None) -> bool:
        """A slow machine can cause a timeout, unless hanging is the very failure of the run."""
        if verdict is None or (verdict.timed_out and not self._end.timed_out):
            return False
        return bool(self._states.required) or not self._nested.is_unclear(verdict, self.failing)

    def passes(self, verdict: Verdict, test: str, step: int | None = None) -> bool:
        """Give the `step` for a state of the timeline, in which the test may not exist yet."""
        if verdict.tampered:
            return False
        if test == WHOLE_CHECK and test not in verdict.tests:
            return verdict.passed and bool(verdict.tests_passed or not self._has_a_runner)
        if test in self._states.required:
            return test not in verdict.unmet
        if is_nested(test):
            if self._is_sealed and step is not None:  # there is no timeline to compare it with
                self._states.verdict(min(step + 1, self._states.history.steps))
            return self._nested.passes(verdict, test, step)
        if test in verdict.tests:
            return verdict.tests[test] == "passed"
        if inside := [verdict.tests[each] == "passed" for each in within(test, verdict.tests)]:
            return all(inside) if "[" in test else any(inside) or self._has_unnamed(verdict)
        if step is not None and (moved := self._namesake(verdict, test)):
            return verdict.tests[moved] == "passed"
        return self._passes_unnamed(verdict, test, step)

    def mended(self, verdict: Verdict, step: int | None = None) -> frozenset[str]:
        return frozenset(test for test in self.failing if self.passes(verdict, test, step))

    def broken(self, verdict: Verdict) -> frozenset[str]:
        """Name the tests that pass at the end, and not in this verdict."""
        tests = self._states.required or {*self._end.tests, *self._states.failures(verdict)}
        passing = (test for test in tests if self.passes(self._end, test))
        return frozenset(t for t in passing if not self.passes(verdict, t)) - self._states.flaky

    def gained(self, start: Verdict | None) -> list[str]:
        """Name the tests that fail on the start state, and pass at the end."""
        failed = self._states.failures(start) if start and self.can_tell(start) else set()
        return sorted(test for test in failed - self._states.flaky if self.passes(self._end, test))

    def solves(self, verdict: Verdict, step: int | None = None) -> bool:
        """Say whether the check passes, flaky tests aside, with every test of the end state."""
        failures = self._states.failures(verdict)
        passed = verdict.passed or (bool(failures) and failures <= self._states.flaky)
        has_all = self._states.required or ran(verdict) >= ran(self._end)
        is_earned = bool(has_all) and not (step is not None and verdict.needs_changed_tests)
        mends_all = len(self.mended(verdict, step)) == len(self.failing)
        return passed and is_earned and mends_all and not self.broken(verdict)

    def _failing_at_the_end(self, earlier: Sequence[Verdict]) -> tuple[str, ...]:
        end = self._end
        if end.tampered or end.unmet:
            return end.unmet or (WHOLE_CHECK,)
        failed = [name for name, result in end.tests.items() if result == "failed"]
        last = next((each for each in reversed(earlier) if each.tests_passed), None)
        tests = last.tests if last else {}
        holders = [name for name in failed if "[" not in name and within(name, tests)]
        if last and self._has_unnamed(last) and any(map(is_nested, holders)):
            return (*failed,)  # the tests in those files have no names to give
        if not end.tests_passed and (holders or not failed):  # the runner did not get to them
            lost = [t for t, result in tests.items() if result != "skipped" and t not in end.tests]
            failed = [*lost, *(name for name in failed if name not in holders)] if lost else failed
        return (*failed,) or (WHOLE_CHECK,)

    def _namesake(self, verdict: Verdict, test: str) -> str | None:
        """Find the name that a test had before the agent moved it to another file or class."""
        gone = (name for name in verdict.tests if name not in self._end.tests)
        alike = [name for name in gone if "[" not in name and short_name(name) == short_name(test)]
        return alike[0] if len(alike) == 1 else None

    def _has_unnamed(self, verdict: Verdict) -> bool:
        return (verdict.tests_passed or 0) > [*verdict.tests.values()].count("passed")

    def _passes_unnamed(self, verdict: Verdict, test: str, step: int | None) -> bool:
        """unittest names only the tests that failed. Another one passed if it was there to run."""
        if not self._has_unnamed(verdict) or any(within(each, [test]) for each in verdict.tests):
            return False
        if any(NESTED in name for name in verdict.tests):  # the count is another runner's
            return False
        if step is not None and step < self._added_at(None):
            return step >= self._added_at(short_name(test))
        # A runner may stop at the first failure.
        return ran(verdict) >= (self._most_ran if verdict is self._end else ran(self._end))

    def _step_that_added(self, name: str | None) -> int:
        """Find the last step that added or decorated a test of this name; with None, any test."""
        history, found = self._states.history, [0]
        heading = re.compile(rb"(?:@.*\s+)*def %s\b" % re.escape((name or "").encode()))

        def headings(path: str, step: int) -> list[bytes]:
            file = history.file(path, step)
            return heading.findall(history.workspace.content(file)) if file else []

        for path, versions in history.versions.items():
            if history.workspace.role(path) == "test":
                steps = [step for step, _ in versions]
                found += [
                    n for n in steps if not name or headings(path, n) != headings(path, n - 1)
                ]
        return max(found)
