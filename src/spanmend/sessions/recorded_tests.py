"""Compare the session's own runs of its tests with their replays.

The files may come out as they did while the sandbox still lacks something that a test needs, such
as an ignored file or a server. Such a test fails for our reasons, and must blame no step.
"""

import re
from collections.abc import Sequence

from spanmend.cases.actions import Observation
from spanmend.cases.case import Step
from spanmend.environments.protocol import Verdict
from spanmend.environments.shell.runner_output import read_output
from spanmend.environments.test_names import short_name
from spanmend.records.explanation import WHOLE_CHECK
from spanmend.sessions.commands import needing_the_network, runs_tests

WHAT_THEY_MAY_LACK = (
    "an ignored file (see --mount), a variable of your shell, a server, the network "
    "(--allow-network), or a package as it was before the session changed it"
)
_NOT_FOUND = 127


def failing_only_here(
    steps: Sequence[Step], seen: Sequence[Observation], end: Verdict
) -> dict[str, int]:
    """Give the tests that fail at the end, and that failed in the replay of a step and not in its
    recording. Each comes with that step."""
    failing = [name for name, result in end.tests.items() if result == "failed"]
    found: dict[str, int] = {}
    for number, (step, now) in enumerate(zip(steps, seen, strict=True), 1):
        if end.passed or not runs_tests(step.action):
            continue
        has_passed = step.exit_code == 0 and not re.search(r"\| *[^| ]|;", _last_line(step))
        if has_passed or read_output(step.output or "").passed is not None:
            new = _failed(now.output) - _failed(step.output or "")
            found |= {test: number for test in failing if short_name(test) in new}
        is_excused = now.exit_code == _NOT_FOUND or needing_the_network(step.action)
        if has_passed and now.exit_code and not (failing or is_excused):
            found[WHOLE_CHECK] = number
    return found


def _last_line(step: Step) -> str:
    return str(step.action).strip().rpartition("\n")[2]


def _failed(output: str) -> set[str]:
    results = read_output(output).results
    return {short_name(name) for name, result in results.items() if result == "failed"}
