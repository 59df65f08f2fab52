"""Tests' names, which each runner spells in its own way."""

import re
from collections.abc import Iterable

NESTED = " \u203a "
"""This joins the place, the suites and the title of a test in JavaScript, Go or Rust."""


def is_a_script(name: str) -> bool:
    """Say whether it names a JavaScript or TypeScript file. Its project's name may come first."""
    return bool(re.fullmatch(r"(?:[^\s:]+|\S+ [^\s:]+\.(?:test|spec))\.[cm]?[jt]sx?", name))


def is_nested(test: str) -> bool:
    """Say whether the name is joined by `NESTED`, or is that of a file of such tests."""
    return NESTED in test or is_a_script(test)


def path_of(test: str) -> list[str]:
    """Give a nested test's file or runner, its suites and its title, without its rank."""
    return re.sub(r" \(#\d+\)$", "", test).split(NESTED)


def short_name(test: str) -> str:
    """Give the name that the test has in its source, without its place and its parameters."""
    if is_nested(test):
        return path_of(test)[-1]
    name = test.partition("[")[0]
    if method := re.fullmatch(r"(\w+) \([\w.]+\)", name):
        return method[1]
    if "::" in name:
        return name.rpartition("::")[2]
    return name.rpartition(".")[2] if re.fullmatch(r"[\w.]+(?<!\.py)", name) else name


def listed_names(test: str) -> set[str]:
    """Give the names under which a SWE-bench row may list one of pytest's tests.

    Most of SWE-bench's parsers cut a name at its first space. Some also cut a path in a parameter
    to its last part, or drop what follows the last bracket. One only joins runs of spaces.
    """
    cut, *rest = test.split()
    closed = "".join(cut.rpartition("]")[:2]) or cut
    return {
        test,
        " ".join([cut, *rest]),
        cut,
        closed,
        re.sub(r"\[/(?!/)[^*]*(/[^/*]*\])$", r"[\1", closed),
        cut.replace("MouseButton.LEFT", "1").replace("MouseButton.RIGHT", "3"),
    }


def within(holder: str, tests: Iterable[str]) -> list[str]:
    """List the tests in a file or class, which fails under its own name if it cannot be loaded.
    For a test with parameters, list those that differ from it in nothing else."""
    if NESTED in holder:
        return [test for test in tests if test.startswith(holder + NESTED)]
    as_a_part = re.compile(rf"(?:^|[./]){re.escape(holder.partition('[')[0])}[.:/ \[]")
    return [
        test
        for test in tests
        if test.startswith(holder + NESTED)
        or (as_a_part.search(test) and not (is_a_script(holder) and NESTED in test))
    ]
