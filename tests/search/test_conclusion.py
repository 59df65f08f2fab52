from collections import Counter

import pytest

from spanmend.errors import EnvironmentFailure, FlakyCheck
from spanmend.execution import memo
from tests.search.counter import Arithmetic, Number, Search

STEPS = ["inc", "look", "inc", "inc", "look"]  # ends on 3


def test_no_state_and_action_and_no_check_runs_twice():
    world = Arithmetic(goal=7)
    search = Search(world, ["inc", "look", "double", "reset"], ["double", "inc", "look"])
    search.runner.failures_hold = lambda: True  # the audit replays on purpose
    world.ran.clear()
    search.search()
    assert set(world.ran.values()) == {1}


def test_without_snapshots_every_attempt_runs_whole():
    world = Arithmetic(goal=7)
    search = Search(world, ["look", "look"], [], snapshots=False)
    world.ran.clear()
    assert not search.search()
    assert world.ran == {(0, "look"): 2, (0, "check"): 3}
    assert (search.summary.spans_exhausted, search.summary.attempts) == (6, 3)


@pytest.mark.parametrize("room", [0.5, 1, 2, 3])
def test_snapshots_keep_to_their_room_and_the_answer_stays(room):
    expected = Search(Arithmetic(goal=5), STEPS, ["square", "double"]).conclude()
    search = Search(world := Arithmetic(goal=5), STEPS, ["square", "double"], room=room)
    assert search.conclude() == expected is not None
    assert search.summary.snapshots
    assert world.most_held <= room
    search.runner.replayer.resources.close()
    assert not world.held


def test_an_evicted_snapshot_is_made_again_by_replay():
    Search(world := Arithmetic(goal=5), STEPS, ["square", "double"], room=3).conclude()
    assert world.ran[1, "snapshot"] > 1


def test_where_keys_are_slow_the_memo_spends_only_what_it_has_saved(monkeypatch):
    clock = Counter()
    monkeypatch.setattr(memo, "perf_counter", clock.total)
    for method, seconds in {"step": 1, "state_key": 50, "fork": 20}.items():
        untimed = getattr(Number, method)

        def timed(self, *arguments, real=untimed, cost=seconds, **options):
            clock["spent"] += cost
            return real(self, *arguments, **options)

        monkeypatch.setattr(Number, method, timed)
    spent = {}
    for name, snapshots, slow in (
        ("replay", False, True),
        ("eager", True, False),
        ("wary", True, True),
    ):
        (world := Arithmetic(goal=5)).slow_to_fork = slow
        search = Search(world, STEPS, ["square", "double"], snapshots=snapshots)
        clock.clear()
        spent[name] = search.search(), clock.total()
    assert spent["wary"][0] == spent["replay"][0] != ()
    assert spent["wary"][1] <= spent["replay"][1] + 50 < spent["eager"][1]


def test_an_attempt_that_could_not_be_judged_forbids_exact():
    assert Search(Arithmetic(goal=2), STEPS, ["square"]).conclude().certificate == "exact"
    search = Search(Arithmetic(goal=2, unjudgeable={9}), STEPS, ["square"])
    assert search.conclude().certificate == "shortest_found"
    assert "could not be judged (the sandbox broke)" in search.summary.doubts[0]
    assert search.summary.append_passes is None


def test_if_nothing_could_be_judged_there_is_no_verdict():
    with pytest.raises(EnvironmentFailure, match="no attempt could be judged"):
        Search(Arithmetic(goal=5, unjudgeable={0}), ["inc"], []).search()


@pytest.mark.parametrize("cap, tied", [(1, None), (2, (2,)), (3, (2, 3))])
def test_the_cap_is_kept_and_forbids_exact(cap, tied):
    search = Search(Arithmetic(goal=4), STEPS, ["double"], cap=cap)
    found = search.conclude()
    assert (found and found.tied_starts, search.summary.attempts) == (tied, cap)
    assert search.summary.doubts == ("the search stopped at the cap",)
    assert found is None or found.certificate == "shortest_found"


def test_snapshots_that_differ_from_a_straight_replay_are_not_used():
    search = Search(Arithmetic(goal=2, forks_gain={2: 5}), STEPS, [])
    assert search.conclude() == Search(Arithmetic(goal=2), STEPS, []).conclude()
    assert search.runner.timeline.passed_after == (3,)
    assert not search.summary.snapshots


def test_a_winner_that_only_snapshots_made_is_never_reported():
    world = Arithmetic(goal=10)
    search = Search(world, ["inc"], ["double"])
    world.forks_gain = {1: 4}
    assert search.search()
    assert search.conclude() is None
    assert "a winner failed" in search.runner.snapshots_misled


def test_a_winner_that_passes_only_once_is_never_reported():
    world = Arithmetic(goal=2)
    search = Search(world, ["inc"], ["double"], snapshots=False)
    assert search.search()
    world.goal = 3
    with pytest.raises(FlakyCheck):
        search.conclude()
