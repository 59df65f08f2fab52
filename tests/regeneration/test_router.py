"""The router and the planner on DependentTools, where a wrong write cannot be undone."""

from contextlib import closing

import pytest

from spanmend.cases.actions import ToolCall
from spanmend.cases.case import Step
from spanmend.environments.protocol import Verdict
from spanmend.execution.timeline import Timeline
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.studies.generation.failures import generate_failure
from tests.helpers import repair

CREATE = ToolCall(name="create")
FAILURES = (generate_failure("tools", "basic", 0, "eval", n, 8, 8)[0] for n in range(99))
TASK = next(each for each in FAILURES if CREATE not in each.reference)


def compared(tmp_path, actions, **settings):
    case = TASK.model_copy(update={"steps": tuple(Step(action=each) for each in actions)})
    settings |= {"suffix": "regenerate", "policy": "planner", "method": "compare"}
    done = repair(tmp_path, case.model_dump(mode="json"), **settings).regeneration
    return done.route, {each.method: each.recovered for each in done.trials}


@pytest.mark.parametrize("no_snapshots", [False, True])
def test_a_run_that_its_first_step_spoiled_is_restarted(tmp_path, no_snapshots):
    route, recovered = compared(tmp_path, (CREATE, *TASK.reference), no_snapshots=no_snapshots)
    assert (route.choice, route.failing_since) == ("restart", 1)
    assert recovered == {"keep": False, "restart": True, "continue": False}


def test_a_run_that_only_stopped_short_is_kept(tmp_path):
    route, recovered = compared(tmp_path, TASK.reference[:-1], step_budget=2)
    assert (route.choice, route.failing_since) == ("keep", None)
    assert recovered == {"keep": True, "restart": False, "continue": True}


def test_the_planner_does_only_what_is_left():
    with closing(TASK.environment.open(TASK, SandboxOptions()).start()) as live:
        for done, action in enumerate(TASK.reference):
            assert live.plan() == TASK.reference[done:]
            live.step(action)
        assert (live.plan(), live.judge().passed) == ((), True)


@pytest.mark.parametrize(
    "reasons, since", [("aaa", None), ("abb", 1), ("abab", 3), ("a?bb", None), ("ab?", None)]
)
def test_since_when_the_check_has_failed_as_it_does_at_the_end(reasons, since):
    verdicts = {n: Verdict(passed=False, reason=e) for n, e in enumerate(reasons) if e != "?"}
    unjudged = {n: "no verdict" for n, each in enumerate(reasons) if each == "?"}
    assert Timeline(verdicts, unjudged).failing_since == since
