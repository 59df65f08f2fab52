"""A run that passes only because it changed its tests: find the lines that make the difference."""

from functools import partial
from posixpath import join

from spanmend.environments.protocol import Verdict
from spanmend.execution.states import States
from spanmend.explaining.changes import Changes, Target
from spanmend.explaining.mending import Mending, expect_with, verdict_with
from spanmend.explaining.reduction import is_least
from spanmend.explaining.regions import changes_of
from spanmend.explaining.splitting import reduce_and_split
from spanmend.records.explanation import WHOLE_CHECK


def failing_in(states: States, verdict: Verdict) -> frozenset[str]:
    passed = verdict.passed and verdict.tests_passed != 0
    return frozenset(() if passed else states.failures(verdict) or [WHOLE_CHECK])


def lines_that_hide_failures(states: States) -> Mending | None:
    """Find a least set of the tests' old lines that, put back, makes the same tests fail."""
    history, start = states.history, Target("earlier_state", {})
    end, workspace = states.end, history.workspace
    hooks = (p for p in end.changed_tests if workspace.role(join(workspace.workdir, p)) == "hook")
    paths = [join(workspace.workdir, path) for path in end.needs_changed_tests or hooks]
    if not paths:
        return None
    history.read_start(paths)
    changed = (p for p in paths if history.file(p, 0) != history.file(p, history.steps))
    changes = tuple(change for path in changed for change in changes_of(history, path, start))

    def failing(some: Changes) -> frozenset[str] | None:
        verdict = verdict_with(states, some)
        return failing_in(states, verdict) if verdict and not verdict.timed_out else None

    hidden = (failing(changes) or frozenset()) - states.flaky
    if hidden and not end.needs_changed_tests:  # a new hook may only serve the agent's new tests
        hidden &= failing_in(states, at_first) if (at_first := states.verdict(0)) else frozenset()
    if not hidden:
        return None

    def works(some: Changes) -> bool | None:
        return None if (now := failing(some)) is None else now >= hidden

    least = reduce_and_split(changes, works, partial(expect_with, states), history)
    return Mending(least, frozenset(), hidden, solves=False, least=is_least(least, works))
