"""What every environment must do."""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from spanmend.cases.actions import Code, Command
from spanmend.environments.protocol import open_environment
from spanmend.errors import EnvironmentFailure
from tests.environments import alfworld_runs, appworld_runs, bridge_runs, toolsandbox_runs
from tests.environments.contract import Subject, stored
from tests.environments.intercode_runs import intercode_case
from tests.environments.tau2_runs import call, move_to, phone_case, tau2_case
from tests.helpers import shell_case

TOGGLE = call("toggle_airplane_mode", "user")
WRITE = "echo new | tee box/note.txt"


def controlled_case(environment, tool, **arguments):
    solve = {"kind": "tool_call", "name": tool, "arguments": arguments}
    steps = [{"action": {"kind": "tool_call", "name": "status"}}, {"action": solve}]
    return {"id": "one", "environment": environment, "steps": steps, "reference": [solve]}


BOOKED = {"flights": {"rome1": [90, 0]}, "booked": {"rome1": 1}, "wanted": {}, "budget": 0}
# The steps of each: one that reads the state, and one that changes it and solves the task.
CASES = [
    pytest.param(shell_case("ls", "touch f", check="test -e f", reference=["touch f"]), id="shell"),
    # Its key covers the last output, which at the start is the task. So the read prints the task.
    pytest.param(
        intercode_case("cat box/note.txt", WRITE, gold=WRITE, task="old\n"), id="intercode"
    ),
    pytest.param(
        controlled_case({"kind": "tools", "calls": [["create", []]]}, "create"), id="tools"
    ),
    pytest.param(
        controlled_case({"kind": "booking", **BOOKED}, "cancel", booking="booking_rome1_1"),
        id="booking",
    ),
    pytest.param(
        tau2_case(
            "retail",
            [call("get_user_details", user_id="noah_brown_6181"), move_to("Salem")],
            [move_to("Salem")],
        ),
        id="tau2-retail",
        marks=pytest.mark.tau2,
    ),
    pytest.param(
        phone_case([call("check_status_bar", "user"), TOGGLE], [TOGGLE]),
        id="tau2-telecom",
        marks=pytest.mark.tau2,
    ),
    *bridge_runs.CONTRACT,
    *appworld_runs.CONTRACT,
    *alfworld_runs.CONTRACT,
    *toolsandbox_runs.CONTRACT,
]


@pytest.fixture(params=CASES)
def it(request, tmp_path):
    subject = request.param if isinstance(request.param, Subject) else Subject(request.param)
    case = stored(subject.case, tmp_path)
    with ExitStack() as stack:

        def own(thing):
            return stack.enter_context(closing(thing))

        environment = own(open_environment(case, subject.prepare(request)))
        read, solve = case.actions
        foreign = (
            Command(text="ls") if "code" in case.environment.action_kinds else Code(source="1")
        )
        yield SimpleNamespace(
            environment=environment,
            own=own,
            read=read,
            solve=solve,
            foreign=foreign,
            has_keys=subject.has_keys,
        )


@pytest.mark.parametrize("confirming", [False, True])
def test_the_verdict_follows_the_steps_and_each_start_is_new(it, confirming):
    solved = it.own(it.environment.start(confirming=confirming))
    assert solved.step(it.solve).exit_code == 0
    assert solved.judge().passed
    verdict = it.own(it.environment.start(confirming=confirming)).judge()
    assert not verdict.passed
    assert verdict.reason


def test_a_read_keeps_the_key_and_a_write_changes_it(it):
    live = it.own(it.environment.start())
    key = live.state_key()
    assert (key is not None) == it.has_keys
    live.step(it.read)
    assert live.state_key() == key
    live.step(it.solve)
    assert live.state_key() not in (key, None) if it.has_keys else live.state_key() is None


def test_forks_are_independent_of_each_other_and_of_their_origin(it):
    if not it.has_keys:
        pytest.skip("it gives no key, so it is never asked for a snapshot")
    live = it.own(it.environment.start())
    before = live.step(it.read)
    key = live.state_key()
    snapshot = it.own(live.snapshot())
    one, other = it.own(snapshot.fork()), it.own(snapshot.fork())
    assert one.state_key() == key
    live.step(it.solve)
    one.step(it.solve)
    assert one.step(it.read) != before
    assert other.step(it.read) == before
    assert one.judge().passed
    assert not other.judge().passed


def test_it_offers_the_reference(it):
    assert it.environment.can_judge
    assert it.environment.beyond_repair() is None
    assert it.environment.reference() == (it.solve,)


def test_a_foreign_action_is_a_failure_and_no_observation(it):
    with pytest.raises(EnvironmentFailure, match=f"kind {it.foreign.kind}"):
        it.own(it.environment.start()).step(it.foreign)
