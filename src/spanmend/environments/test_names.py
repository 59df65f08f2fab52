"""Tests' names, which each runner spells in its own way."""

import re
from collections.abc import Iterable


def short_name(test: str) -> str:
    """Give the name that the test has in its source, without its place and its parameters."""
    name = test.partition("[")[0]
    if method := re.fullmatch(r"(\w+) \([\w.]+\)", name):
        return method[1]
    if "::" in name:
        return name.rpartition("::")[2]
    return name.rpartition(".")[2] if re.fullmatch(r"[\w.]+(?<!\.py)", name) else name


def within(holder: str, tests: Iterable[str]) -> list[str]:
    """List the tests in a file or class, which fails under its own name if it cannot be loaded.
    For a test with parameters, list those that differ from it in nothing else."""
    as_a_part = re.compile(rf"(?:^|[./]){re.escape(holder.partition('[')[0])}[.:/ \[]")
    return [*filter(as_a_part.search, tests)]
