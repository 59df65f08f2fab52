"""What the recorded outputs show the agent to have seen. This is read, and never executed."""

import re
from collections.abc import Iterable, Sequence

from spanmend.cases.case import Step
from spanmend.environments.test_names import NESTED, is_nested, path_of, short_name
from spanmend.records.explanation import WHOLE_CHECK

_DISTINCTIVE, _MOST_SOUGHT, _LONGEST_LINE = 12, 3, 1000
_FAILS = r"""
    ^(?:---\ )?(?:FAILED|FAIL|ERROR):?\ +(?:\S*|.*\ >\ ){name}  # pytest, unittest, Go, Vitest
    | ^(?:not\ ok|[\u2715\u00d7\u25cf])\ .*{name}              # TAP, Jest
    | ^_+\ \S*{name}.*\ _+$                                    # the heading of a traceback
    | ^\S*{name}(?:\S*|\ \(.*\)\ \.\.\.)\ (?:FAILED|FAIL|ERROR|E|F)\b  # a verbose run
"""


def seen_failing(steps: Sequence[Step], tests: Iterable[str], first: int = 1) -> int | None:
    """Find the first step from `first` on whose output shows a test of such a name failing."""
    tests = [test for test in tests if test != WHOLE_CHECK]
    found = [
        _seen_by_name(steps, [test for test in tests if not is_nested(test)], first),
        *(_seen_by_path(steps, path_of(test), first) for test in tests if is_nested(test)),
    ]
    return min((number for number in found if number is not None), default=None)


def _seen_by_path(steps: Sequence[Step], path: list[str], first: int) -> int | None:
    """A nested test's title is a sentence, which may begin another's, or be in other suites."""
    ends = (joint.join(path[n:]) for n in range(len(path)) for joint in (NESTED, " > "))
    fails = re.compile(
        r"(?:not ok \d+ -|[\u2715\u2716\u00d7\u25cf]|\d+\)|FAIL|--- FAIL:"
        r"|test(?=.*FAILED$)) +(?:/\S*/)?"
        rf"(?:{'|'.join(map(re.escape, ends))})"
        r"(?::| \(?[\d.]+ ?m?s\)?| \[ .* \]| \.{3} FAILED)?"
    )
    place = re.escape(path[0])
    file_passed = re.compile(rf"^ ?(?:PASS +{place}|\u2713 {place} \()", re.MULTILINE)
    for number, step in enumerate(steps[first - 1 :], first):
        output = step.output or ""
        lines = (line.strip()[:_LONGEST_LINE] for line in output.split("\n") if path[-1] in line)
        if any(map(fails.fullmatch, lines)) and not file_passed.search(output):
            return number
    return None


def _seen_by_name(steps: Sequence[Step], tests: Iterable[str], first: int) -> int | None:
    names = {re.escape(short_name(test)) for test in tests}
    named = re.compile(rf"(?<!\w)(?:{'|'.join(names)})(?!\w)")
    fails = re.compile(_FAILS.format(name=named.pattern), re.VERBOSE)
    for number, step in enumerate(steps[first - 1 :] if names else (), first):
        lines = (line.strip()[:_LONGEST_LINE] for line in (step.output or "").split("\n"))
        if any(named.search(line) and fails.search(line) for line in lines):
            return number
    return None


def seen_at(steps: Sequence[Step], own: str, above: str, below: str) -> int | None:
    """Find the first step whose output showed these lines. Where they are few and short, or there
    are none yet, their neighbours must show too."""
    sought = sorted(filter(None, map(str.strip, own.split("\n"))), key=len)[-_MOST_SOUGHT:]
    before, after = ([*filter(None, map(str.strip, each.split("\n")))] for each in (above, below))
    if len(sought) < 2:
        sought += before[-1:] + after[: not sought]
    if sum(map(len, sought)) < _DISTINCTIVE:
        return None
    outputs = enumerate((step.output or "" for step in steps), 1)
    return next((n for n, output in outputs if all(line in output for line in sought)), None)
