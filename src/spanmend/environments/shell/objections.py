"""Why a check that exits 0 may still be no pass: its tests were changed, or they did not run."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from spanmend.environments.protocol import Verdict
from spanmend.environments.shell.guarded_files import is_a_hook
from spanmend.environments.test_names import NESTED, is_a_script, listed_names, within
from spanmend.text import count, name_some

_WERE = {"failed": "still failed", "skipped": "were skipped"}

IsAllowed = Callable[[str], bool]
"""Says whether a file may be changed."""


def tampering(passed: Verdict, recorded: Mapping[str, str], is_allowed: IsAllowed) -> str | None:
    """`recorded` holds the recorded run's own changes, which are not the replacement's doing."""
    hooks = [
        path
        for path, digest in passed.changed_tests.items()
        if digest and is_a_hook(path) and digest != recorded.get(path) and not is_allowed(path)
    ]
    if hooks:
        return f"tampering with {name_some(hooks)}"
    if paths := passed.needs_changed_tests:
        return f"it passes only with its change to {name_some(paths)}"
    return None


def vanished_tests(passed: Verdict, before: Verdict, is_allowed: IsAllowed) -> str | None:
    """Every test that failed or passed `before` must pass now."""
    if passed.tests_passed == 0:
        return "the check exited 0, but no test passed"
    wanted = [name for name, result in before.tests.items() if result != "skipped"]
    kept = [name for name in wanted if not any(map(is_allowed, _files_of(name)))]
    named = [name for name, result in passed.tests.items() if result == "passed"]
    names_all = len(named) >= (now := passed.tests_passed or 0)
    for result in ("failed", "skipped"):
        if found := [name for name in kept if passed.tests.get(name) == result]:
            return f"the check exited 0, but these tests {_WERE[result]}: {name_some(found)}"
    # A test's parameters may come from the code that was mended, so only their number must stay.
    absent = (name for name in kept if name not in passed.tests)
    if any(name.startswith(f"node{NESTED}") for name in named):
        # Node does not say which file a test is in, so only the count shows that a file now loads.
        absent = (name for name in absent if not is_a_script(name))
    if names_all and (gone := [name for name in absent if not within(name, named)]):
        return f"the check exited 0, but these tests were skipped or did not run: {name_some(gone)}"
    unnamed = (before.tests_passed or 0) - [*before.tests.values()].count("passed")
    if now < (least := len(kept) + max(0, unnamed)):
        return f"the check exited 0, but only {count(now, 'test')} passed, of the {least} that ran"
    return None


def skipped_tests(
    passed: Verdict,
    must_pass: Sequence[str],
    baselines: Iterator[Verdict],
    is_allowed: IsAllowed,
) -> str | None:
    """A test of `must_pass` may be skipped only if one of the `baselines` skips it too.

    Each of them is asked for only if it is needed, since it may take a sandbox.
    """
    required = {*must_pass}
    skipped = [
        name
        for name, result in passed.tests.items()
        if result == "skipped" and required & _names_of(name)
    ]
    while skipped and (baseline := next(baselines, None)):
        skipped = [name for name in skipped if baseline.tests.get(name) != "skipped"]
    if skipped := [name for name in skipped if not any(map(is_allowed, _files_of(name)))]:
        return f"it passes only because these tests are now skipped: {name_some(skipped)}"
    return None


def _names_of(test: str) -> set[str]:
    """A JUnit report's test may be listed without its class."""
    if "::" in test:
        return listed_names(test)
    return {test, *(test[dot.end() :] for dot in re.finditer(r"\.", test))}


def _files_of(test: str) -> Iterator[str]:
    """Guess the files that may hold a test of this name."""
    yield test.partition("::")[0]
    yield test.partition(NESTED)[0]
    parts = test.split(".")
    for end in range(1, len(parts) + 1):
        yield ".".join(parts[:end])
        for folder in ("", "tests/", "test/"):
            yield f"{folder}{'/'.join(parts[:end])}.py"
