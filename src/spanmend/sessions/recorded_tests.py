"""Compare the session's own runs of its tests with their replays.

The files may come out as they did while the states before were not the real ones, or while the
sandbox lacks something that a test needs, such as an ignored file. Such a test must blame no step.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from spanmend.cases.actions import Observation
from spanmend.cases.case import Step
from spanmend.environments.protocol import Verdict
from spanmend.environments.shell.runner_output import TestReport, read_output
from spanmend.environments.test_names import short_name
from spanmend.explaining.wording import name_steps, name_tests
from spanmend.records.explanation import WHOLE_CHECK
from spanmend.sessions.commands import discards_work, installs, needing_the_network, runs_tests

_MAY_BE_LACKING = (
    "an ignored file (see --mount), a variable of your shell, a server, or the network "
    "(--allow-network)"
)
_NOT_FOUND = 127


@dataclass(frozen=True)
class Disagreement:
    """Tests go by their short names. A run that names none is the one test `check`."""

    only_here: frozenset[str] = frozenset()
    only_there: frozenset[str] = frozenset()
    """These two failed only in the replay, and only in the session."""
    in_number: bool = False

    def __len__(self) -> int:
        return len(self.only_here) + len(self.only_there) + self.in_number


def disagreement(step: Step, seen: Observation) -> Disagreement:
    if not runs_tests(step.action) or _NOT_FOUND in (step.exit_code, seen.exit_code):
        return Disagreement()
    there, here = read_output(step.output or ""), read_output(seen.output)
    last_line = str(step.action).strip().rpartition("\n")[2]
    has_passed = step.exit_code == 0 and not re.search(r"\| *[^| ]|;", last_line)
    if here.passed is not None and (has_passed or there.passed is not None):
        was, now = _failed(there), _failed(here)
        return Disagreement(now - was, was - now, there.passed not in (None, here.passed))
    if has_passed and seen.exit_code and not needing_the_network(step.action):
        return Disagreement(only_here=frozenset({WHOLE_CHECK}))
    return Disagreement()


def untrusted_tests(
    steps: Sequence[Step], seen: Sequence[Observation], end: Verdict
) -> Iterator[tuple[list[str], str]]:
    """Give the tests that fail at the end, and that went otherwise in the replay of a step than in
    the session. Each group comes with a sentence that says so."""
    failing = [name for name, result in end.tests.items() if result == "failed"] or [WHOLE_CHECK]
    for number, pair in enumerate(() if end.passed else zip(steps, seen, strict=True), 1):
        found = disagreement(*pair)
        if tests := [each for each in failing if short_name(each) in found.only_here]:
            why = f"failed in the replay of step {number}, and not in the session"
            yield tests, " ".join([f"{name_tests(tests)} {why}.", *doubts(steps)])
        # What a later step installs is there from the start, and may mend a test too early.
        is_excused = any(installs(step.action) for step in steps[number:])
        if not is_excused and (tests := [e for e in failing if short_name(e) in found.only_there]):
            why = f"failed in the session at step {number}, and not in its replay"
            yield tests, f"{name_tests(tests)} {why}. The files of that time were not recovered"


def doubts(steps: Sequence[Step]) -> Iterator[str]:
    """Say why a test may fail in the sandbox from the start, and not have done so for the user."""
    own = [(n, step.action) for n, step in enumerate(steps, 1) if step.author == "agent"]
    if numbers := [n for n, action in own if discards_work(action)]:
        yield (
            f"{name_steps(numbers).capitalize()} may have discarded uncommitted work, which is "
            "then missing from the start state."
        )
    if numbers := [n for n, action in own if installs(action)]:
        which = name_steps(numbers).capitalize()
        yield f"{which} changed packages, which are only shown as they are now."
    yield f"The sandbox may lack {_MAY_BE_LACKING}"


def _failed(report: TestReport) -> frozenset[str]:
    return frozenset(
        short_name(name) for name, result in report.results.items() if result == "failed"
    )
