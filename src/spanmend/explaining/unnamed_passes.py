"""Whether a JavaScript test passed in a state whose verdict does not name it.

Jest and Vitest name only the tests that failed. Another one passed if it was there to run, which is
told by comparing the state with one in which the runner did name it.
"""

import re
from functools import cache
from posixpath import join

from spanmend.environments.protocol import Verdict
from spanmend.environments.test_names import NESTED, is_a_script, path_of, within
from spanmend.execution.states import States

_DECLARED = re.compile(r"(?<![\w.])(?:it|test)\(")
_LEAVES_OUT = re.compile(r"\b(?:skip|skipIf|runIf|only|todo|[xf](?:it|describe)|xtest)\b")


class JavaScriptResults:
    def __init__(self, states: States) -> None:
        self._states, self._history = states, states.history
        self._text = cache(self._read)
        self._declared = cache(self._count_declarations)
        self._timeline = cache(self._results_by_state)

    def passes(self, verdict: Verdict, test: str, step: int | None) -> bool:
        """If nothing can be told of a state after a test's last pass, any of the later steps may
        have broken it. Then no state of the timeline counts, so that no step is blamed."""
        judged = self._judged()
        own = next((n for n, each in judged.items() if each is verdict), None)
        if step is None or own is None:
            state = self._history.steps if own is None else own
            return bool(self._result(verdict, test, state, judged))
        return own in self._timeline(test, (*judged,))

    def _judged(self) -> dict[int, Verdict]:
        states = self._states
        found = {n: states.verdict(n) for n in states.distinct if states.was_judged(n)}
        return {n: v for n, v in found.items() if v and (states.end.timed_out or not v.timed_out)}

    def _results_by_state(self, test: str, steps: tuple[int, ...]) -> set[int]:
        judged = self._judged()
        results = {n: self._result(judged[n], test, n, judged) for n in steps}
        passing = {n for n, result in results.items() if result}
        last = max(passing, default=0)
        if any(result is None for n, result in results.items() if n > last):
            return set()
        # If one of the tests that share a name has left, another may now be taken for it.
        twins = [_twins(judged[n], test) for n in steps]
        return passing if max(twins) <= max(1, twins[-1]) else set()

    def _result(
        self, verdict: Verdict, test: str, step: int, judged: dict[int, Verdict]
    ) -> bool | None:
        """None means that the test was left out, or that there is no telling."""
        if test in verdict.tests:
            return {"passed": True, "failed": False}.get(verdict.tests[test])
        failed = [name for name, result in verdict.tests.items() if result == "failed"]
        if verdict.tests_passed is None or any(within(name, [test]) for name in failed):
            return False
        inside = [verdict.tests[name] for name in within(test, verdict.tests)]
        if "passed" in inside:
            return True
        named = [n for n, each in judged.items() if each.tests.get(test, "skipped") != "skipped"]
        nearest = [n for n in named if n >= step][:1] or named[-1:]
        if is_a_script(test):
            is_there = all(self._text(path, step) is not None for path in self._files(test))
            lost = not named or any(_passed(verdict) > _passed(judged[n]) for n in nearest)
            return (is_there and lost and _passed(verdict) > 0) or None
        # What a test prints can pass for one of Mocha's suites, and so change the name of another.
        is_mochas = test.startswith(f"mocha{NESTED}")
        is_misnamed = is_mochas and any(
            result == "passed" and path_of(name)[-1] == path_of(test)[-1]
            for name, result in verdict.tests.items()
            if not any(name in judged[n].tests for n in nearest)
        )
        if not (is_misnamed or _passed(verdict) > [*verdict.tests.values()].count("passed")):
            return None
        is_alike = (self._is_alike(test, step, verdict, n, judged[n]) for n in nearest)
        return not named or any(is_alike) or None

    def _is_alike(self, test: str, step: int, verdict: Verdict, other: int, named: Verdict) -> bool:
        """Say whether the test must have run after `step`, given that it ran after `other`."""
        if ran(verdict) - self._declared(step) < ran(named) - self._declared(other):
            return False
        place, *titles = path_of(test)
        here, there = (
            "\n".join(self._text(path, n) or "" for path in self._files(place))
            for n in (step, other)
        )
        quoted = [re.compile(rf"\(\s*['\"`]{re.escape(title)}['\"`]") for title in titles]
        if all(each.search(there) for each in quoted):
            sought = [*quoted, _LEAVES_OUT]
            return _lines_with(sought, here) == _lines_with(sought, there)
        # Its title is computed, so it may have failed under another one.
        return here == there and all(
            name in named.tests
            for name in within(place, verdict.tests)
            if verdict.tests[name] == "failed"
        )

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
            return None if path in self._history.versions else ""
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


def _lines_with(patterns: list[re.Pattern[str]], text: str) -> list[str]:
    """Give the starts of the lines that match, since what follows may be a test's body."""
    found = sorted((match.start(), match.end()) for p in patterns for match in p.finditer(text))
    return [text[max(text.rfind("\n", 0, a) + 1, a - 200) : b].strip() for a, b in found]
