"""Settle when a change came, by the session's own runs of its tests.

A file's time tells only of its last write, and a copy in the log only of a moment. So a change may
be older or newer than it looks. At the right place, the tests go as they were recorded.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from spanmend.cases.case import Step
from spanmend.sessions.commands import runs_tests
from spanmend.sessions.outside_steps import START, Change

_MOST_TRIED = 6

Disagreements = Callable[[Sequence[Change], int], list[int]]
"""It replays the steps before a place, and lists a step once for each test that went otherwise."""


def placed_by_the_tests(
    changes: Sequence[Change], steps: Sequence[Step], disagreements: Disagreements
) -> Sequence[Change]:
    """Nothing is replayed unless tests ran at a time at which a change may or may not have been."""
    tests = [index for index, step in enumerate(steps) if runs_tests(step.action)]
    telling = [
        n for n in tests if any(n + 1 in each.window or _may_precede(each, n) for each in changes)
    ]
    if not telling or not (fewest := disagreements(changes, telling[-1] + 1)):
        return changes
    best, first = changes, next((n for n in fewest if n in telling), telling[0])
    for other in islice(_alternatives(changes, steps, first), _MOST_TRIED):
        if len(found := disagreements(other, telling[-1] + 1)) < len(fewest):
            best, fewest = other, found
        if not fewest:
            break
    return best


def _may_precede(change: Change, step: int) -> bool:
    return bool(change.starts and change.window) and step < change.window[-1]


def _alternatives(
    changes: Sequence[Change], steps: Sequence[Step], test: int
) -> Iterator[list[Change]]:
    """Move changes to the other side of a run of the tests: all of them, and then one at a time."""
    places = [[*_other_places(each, steps, test)] for each in changes]
    seen = [[*changes]]
    for movers in (range(len(changes)), *([n] for n, own in enumerate(places) if own)):
        for choice in (0, -1):
            moved = [
                replace(each, place=places[n][choice]) if n in movers and places[n] else each
                for n, each in enumerate(changes)
            ]
            if moved not in seen:
                seen.append(moved)
                yield moved


def _other_places(change: Change, steps: Sequence[Step], test: int) -> Iterator[int]:
    """People mostly edit between two prompts."""
    is_after = change.place > test
    if is_after and change.starts:
        yield START
    side = [place for place in change.window if (place <= test) == is_after]
    nearest_first = side[::-1] if is_after else side
    prompted = (
        place for place in nearest_first if steps[place : place + 1] and steps[place].prompt
    )
    if side:
        yield next(prompted, side[-1])
