import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanmend.records.regeneration import Rollout, Signals
from spanmend.regeneration.prefixes import prefixes
from spanmend.regeneration.router import route


def tried(method, steps, recovers=(), pick=None, again=False, most=1000):
    made = []
    for kept in prefixes(method, steps, pick, made, again=again):
        made.append(Rollout(kept=kept, steps=1, stopped="", recovered=kept in recovers))
        if len(made) == most:
            break
    return [each.kept for each in made]


@given(st.integers(0, 40), st.sets(st.integers(0, 40)), st.none() | st.integers(1, 40))
def test_with_budget_enough_the_search_finds_the_longest_prefix(steps, recovers, pick):
    possible = {kept for kept in recovers if kept <= steps}
    order = tried("search", steps, possible, pick)
    assert len(order) == len(set(order))
    assert max(possible.intersection(order), default=None) == max(possible, default=None)
    assert set(range(max(possible, default=0), steps + 1)) <= set(order)


def test_each_method_has_its_own_prefixes():
    assert tried("keep", 10) == [9, 8, 6, 2, 1, 7, 5, 4, 3]
    assert tried("keep", 10, recovers={3, 4}, pick=4) == [3]
    assert tried("keep", 1, again=True) == []
    assert tried("restart", 10, pick=4, again=True, most=3) == [0, 0, 0]
    assert tried("continue", 10, pick=4) == [10]


@pytest.mark.parametrize(
    "signal, choice",
    [
        ({}, "keep"),
        ({"first_divergence": 5, "progress_gained": 0.2, "pick": 2}, "keep"),
        ({"steps": 1}, "restart"),
        ({"first_divergence": 1}, "restart"),
        ({"progress_gained": 0}, "keep"),
        ({"failing_since": 6}, "restart"),
        ({"failing_since": 7}, "keep"),
        ({"pick": 1, "progress_gained": 0.5}, "restart"),
    ],
)
def test_the_router_restarts_when_a_signal_speaks_against_the_beginning(signal, choice):
    unknown = {"steps": 9, "first_divergence": None, "progress_gained": None, "pick": None}
    assert route(Signals(**unknown | signal)).choice == choice
