"""Whether a test with a nested name passed in a state, also where the verdict does not name it.

Jest and Vitest name only the tests that failed. Another one passed if it was there to run, which is
told by comparing the state with one in which the runner did name it.
"""

import re
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from posixpath import join
from typing import Literal

from spanmend.environments.protocol import Verdict
from spanmend.environments.test_names import NESTED, is_a_script, is_nested, path_of, within
from spanmend.execution.states import States

_DECLARED = re.compile(r"(?<![\w.])(?:it|test)\(")
_LEAVES_OUT = re.compile(r"\b(?:skip|skipIf|runIf|only|todo|[xf](?:it|describe)|xtest)\b")


_Result = Literal["passed", "failed", "left_out", "unknown"]
_Judged = dict[int, Verdict]


class NestedResults:
    def __init__(self, states: States) -> None:
        self._states, self._history = states, states.history
        self._text = cache(self._read)
        self._declared = cache(self._count_declarations)
        self._timeline = cache(self._results_by_state)
        self._unclear = cache(self._unclear_states)

    def passes(self, verdict: Verdict, test: str, step: int | None) -> bool:
        if step is None and test in verdict.tests:
            return verdict.tests[test] == "passed"
        judged = self._judged()
        own = next((n for n, each in judged.items() if each is verdict), None)
        if step is None or own is None:
            state = self._history.steps if own is None else own
            return self._result(verdict, test, state, judged) == "passed"
        return self._timeline(test, (*judged,))[own] == "passed"

    def is_unclear(self, verdict: Verdict, tests: Iterable[str]) -> bool:
        """Say whether this state of the timeline must count as one without a verdict."""
        if not (nested := (*filter(is_nested, tests),)):
            return False
        judged = self._judged()
        return any(judged[n] is verdict for n in self._unclear(nested, (*judged,)))

    def _judged(self) -> _Judged:
        states = self._states
        found = {n: states.verdict(n) for n in states.distinct if states.was_judged(n)}
        return {n: v for n, v in found.items() if v and (states.end.timed_out or not v.timed_out)}

    def _unclear_states(self, tests: tuple[str, ...], steps: tuple[int, ...]) -> set[int]:
        """If a test was left out after its last pass, any step until it ran again may have broken
        it. No step is blamed, since the states between are taken to have no verdict."""
        timelines = [self._timeline(test, steps) for test in tests]
        inner, unclear, size = steps[1:-1], set[int](), -1
        while size < len(unclear):
            size = len(unclear)
            for results in timelines:
                passing = [n for n in steps if results[n] == "passed" and n not in unclear]
                after = [n for n in inner if passing and n > passing[-1]]
                until = max((n for n in after if results[n] != "failed"), default=0)
                unclear |= {n for n in after if n <= until}
        # Nor can it be said that a test never passed, if there is a state in which it may have.
        needed = {
            n
            for results in timelines
            for pair in pairwise(steps)
            for n in pair
            if results[pair[0]] == "passed" != results[pair[1]]
        }
        for results in (each for each in timelines if "passed" not in each.values()):
            unclear.update([n for n in inner if results[n] == "unknown" and n not in needed][-1:])
        return unclear

    def _results_by_state(self, test: str, steps: tuple[int, ...]) -> dict[int, _Result]:
        judged = self._judged()
        # If one of the tests that share a name has left, another may now be taken for it.
        twins = [_twins(judged[n], test) for n in steps]
        if max(twins) > max(1, twins[-1]):
            return dict.fromkeys(steps, "unknown")
        return {n: self._result(judged[n], test, n, judged) for n in steps}

    def _result(self, verdict: Verdict, test: str, step: int, judged: _Judged) -> _Result:
        if result := verdict.tests.get(test):
            return "left_out" if result == "skipped" else result
        failed = [name for name, result in verdict.tests.items() if result == "failed"]
        if verdict.tests_passed is None or any(within(name, [test]) for name in failed):
            return "failed"
        if any(verdict.tests[name] == "passed" for name in within(test, verdict.tests)):
            return "passed"
        named = [n for n, each in judged.items() if each.tests.get(test, "skipped") != "skipped"]
        other = next((n for n in named if n >= step), named[-1] if named else None)
        theirs = Verdict(passed=False) if other is None else judged[other]
        if is_a_script(test):  # it loaded, if it was there and more tests passed
            if gone := [path for path in self._files(test) if self._text(path, step) is None]:
                return "left_out" if gone[0] in self._history.versions else "unknown"
            return "passed" if _passed(verdict) > _passed(theirs) else "unknown"
        # What a test prints can pass for one of Mocha's suites, and so change the name of another.
        is_misnamed = test.startswith(f"mocha{NESTED}") and any(
            result == "passed" and path_of(name)[-1] == path_of(test)[-1]
            for name, result in verdict.tests.items()
            if name not in theirs.tests
        )
        if not (is_misnamed or _passed(verdict) > [*verdict.tests.values()].count("passed")):
            return "left_out"
        return "passed" if other is None else self._compared(test, step, verdict, other, theirs)

    def _compared(
        self, test: str, step: int, verdict: Verdict, other: int, theirs: Verdict
    ) -> _Result:
        """Tell whether the test must have run after `step`, given that it ran after `other`."""
        place, *titles = path_of(test)
        here, there = (
            "\n".join(self._text(path, n) or "" for path in self._files(place))
            for n in (step, other)
        )
        quoted = [re.compile(rf"\(\s*['\"`]{re.escape(title)}['\"`]") for title in titles]
        if all(each.search(there) for each in quoted):
            if not all(each.search(here) for each in quoted):
                return "left_out"
            sought = [*quoted, _LEAVES_OUT]
            is_alike = _declarations(sought, here) == _declarations(sought, there)
        else:  # its title is computed, so it may have failed under another one
            own = within(place, verdict.tests)
            failed = {name for name in own if verdict.tests[name] == "failed"}
            is_alike = here == there and failed <= theirs.tests.keys()
        ran_all = ran(verdict) - self._declared(step) >= ran(theirs) - self._declared(other)
        return "passed" if is_alike and ran_all else "unknown"

    def _files(self, place: str) -> list[str]:
        """A runner may put a project's name before a file's, which is relative to that project."""
        if not is_a_script(place):
            return self._written_tests()
        whole, end = join(self._history.workspace.workdir, place), f"/{place.split()[-1]}"
        paths = self._history.versions
        return [path for path in paths if path == whole or path.endswith(end)] or [whole]

    def _written_tests(self) -> list[str]:
        role = self._history.workspace.role
        return [p for p in self._history.versions if is_a_script(p) and role(p) == "test"]

    def _count_declarations(self, step: int) -> int:
        texts = (self._text(path, step) or "" for path in self._written_tests())
        return sum(len(_DECLARED.findall(text)) for text in texts)

    def _read(self, path: str, step: int) -> str | None:
        if path not in self._history.versions and step:
            return self._text(path, 0)
        if not (file := self._history.file(path, step)):
            return None
        return self._history.workspace.content(file).decode(errors="replace")


def ran(verdict: Verdict) -> int:
    return _passed(verdict) + [*verdict.tests.values()].count("failed")


def _passed(verdict: Verdict) -> int:
    return verdict.tests_passed or 0


def _twins(verdict: Verdict, test: str) -> int:
    """Count the tests that ran under this one's name, whatever their rank."""
    path = path_of(test)
    own = (name for name in verdict.tests if name.startswith(NESTED.join(path)))
    return sum(path_of(name) == path and verdict.tests[name] != "skipped" for name in own)


def _declarations(patterns: list[re.Pattern[str]], text: str) -> list[str]:
    """Give the starts of the lines that match, since what follows may be a test's body."""
    found = sorted((match.start(), match.end()) for p in patterns for match in p.finditer(text))
    return [text[max(text.rfind("\n", 0, a) + 1, a - 200) : b].strip() for a, b in found]
