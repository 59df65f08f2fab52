import pytest

from spanmend.errors import EnvironmentFailure
from spanmend.search import memo
from spanmend.search.investigation import BothVerdicts
from tests.search.counter import Arithmetic, conclude, investigate

STEPS = ["inc", "look", "inc", "inc", "look"]  # ends on 3


def test_no_state_and_action_and_no_check_runs_twice():
    world = Arithmetic(goal=7)
    investigation = investigate(
        world, ["inc", "look", "double", "reset"], ["double", "inc", "look"]
    )
    world.ran.clear()
    investigation.search()
    assert set(world.ran.values()) == {1}


def test_without_snapshots_every_attempt_runs_whole():
    world = Arithmetic(goal=7)
    investigation = investigate(world, ["look", "look"], [], snapshots=False)
    world.ran.clear()
    assert not investigation.search()
    assert world.ran == {(0, "look"): 2, (0, "check"): 3}
    assert (investigation.summary().spans_exhausted, investigation.summary().attempts) == (6, 3)


def test_states_past_the_snapshot_budget_are_reached_by_replay(monkeypatch):
    expected = conclude(investigate(Arithmetic(goal=9), STEPS, ["square"]))
    monkeypatch.setattr(memo, "SNAPSHOT_BYTES", 2)
    assert conclude(investigate(Arithmetic(goal=9), STEPS, ["square"])) == expected is not None


def test_an_attempt_that_could_not_be_judged_forbids_exact():
    assert conclude(investigate(Arithmetic(goal=2), STEPS, ["square"])).certificate == "exact"
    investigation = investigate(Arithmetic(goal=2, unjudgeable={9}), STEPS, ["square"])
    assert conclude(investigation).certificate == "shortest_found"
    assert "could not be judged (the sandbox broke)" in investigation.summary().doubts[0]
    assert investigation.summary().append_passes is None


def test_if_nothing_could_be_judged_there_is_no_verdict():
    with pytest.raises(EnvironmentFailure, match="no attempt could be judged"):
        investigate(Arithmetic(goal=5, unjudgeable={0}), ["inc"], []).search()


@pytest.mark.parametrize("cap, tied", [(1, None), (2, (2,)), (3, (2, 3))])
def test_the_cap_is_kept_and_forbids_exact(cap, tied):
    investigation = investigate(Arithmetic(goal=4), STEPS, ["double"], max_attempts=cap)
    found = conclude(investigation)
    assert (found and found.tied_starts, investigation.summary().attempts) == (tied, cap)
    assert investigation.cut_short
    assert found is None or found.certificate == "shortest_found"


def test_snapshots_that_differ_from_a_straight_replay_are_not_used():
    investigation = investigate(Arithmetic(goal=2, forks_gain={2: 5}), STEPS, [])
    assert conclude(investigation) == conclude(investigate(Arithmetic(goal=2), STEPS, []))
    assert investigation.passed_after == (3,)
    assert not investigation.summary().snapshots


def test_a_winner_that_only_snapshots_made_is_never_reported():
    world = Arithmetic(goal=10)
    investigation = investigate(world, ["inc"], ["double"])
    world.forks_gain = {1: 4}
    assert investigation.search()
    assert conclude(investigation) is None
    assert "a winner failed" in investigation.warnings[0]


def test_a_winner_that_passes_only_once_is_never_reported():
    world = Arithmetic(goal=2)
    investigation = investigate(world, ["inc"], ["double"], snapshots=False)
    assert investigation.search()
    world.goal = 3
    with pytest.raises(BothVerdicts):
        investigation.confirm()
