"""The search against a brute force that shares none of its code."""

import random
import shlex
from contextlib import closing

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from spanmend.sandboxes.bubblewrap.sandbox import Bubblewrap
from spanmend.sandboxes.protocol import SandboxOptions, Shell
from tests.helpers import repair, shell_case
from tests.search.counter import OPERATIONS, Arithmetic, Search


def brute_force(steps, reference, passes, lengths):
    """The least length with each start that works there, and its shortest replacement's size."""
    slices = [
        reference[i:j] for i in range(len(reference) + 1) for j in range(i, len(reference) + 1)
    ]
    for length in lengths:
        sizes = {}
        for first in range(len(steps) - length + 1):
            suffix = steps[first + length :]
            working = [len(s) for s in slices if passes(steps[:first] + s + suffix, len(suffix))]
            if working:
                sizes[first + 1] = min(working)
        if sizes:
            return length, tuple(sizes), sizes[min(sizes)]
    return None


def outline(found):
    if found is None:
        return None
    assert (found.start, found.certificate) == (found.tied_starts[0], "exact")
    return found.length, found.tied_starts, len(found.replacement)


def calculate(steps):
    value, looks = 0, []
    for step in steps:
        value = OPERATIONS[step](value)
        looks.append(value if step == "look" else None)
    return value, looks


operations = st.sampled_from(list(OPERATIONS))
numbers = st.sets(st.integers(0, 10))


@settings(max_examples=600)
@given(
    steps=st.lists(operations, max_size=7),
    reference=st.lists(operations, max_size=4),
    goal=st.integers(0, 10),
    keyless=numbers,
    unforkable=numbers,
    snapshots=st.booleans(),
    suffix=st.sampled_from(["keep", "strict"]),
    least=st.integers(0, 2),
)
def test_on_random_arithmetic(
    steps, reference, goal, keyless, unforkable, snapshots, suffix, least
):
    assume(calculate(steps)[0] != goal)

    def passes(changed, suffix_length):
        value, looks = calculate(changed)
        kept = (
            looks[len(changed) - suffix_length :]
            == calculate(steps)[1][len(steps) - suffix_length :]
        )
        return value == goal and (kept or suffix == "keep")

    world = Arithmetic(goal, keyless=keyless, unforkable=unforkable)
    options = {"snapshots": snapshots, "suffix": suffix, "min_span_length": least}
    search = Search(world, steps, reference, **options)
    assert outline(search.conclude()) == brute_force(steps, reference, passes, range(least, 5))
    timeline = tuple(k for k in range(len(steps) + 1) if calculate(steps[:k])[0] == goal)
    taken = search.runner.timeline
    assert (taken and taken.passed_after) == (timeline if snapshots else None)
    assert search.runner.snapshots_misled is None


@settings(max_examples=200)
@given(
    steps=st.lists(operations, min_size=1, max_size=6),
    reference=st.lists(operations, max_size=3),
    goal=st.integers(0, 10),
    gain=st.integers(1, 10),
)
def test_with_forks_that_lie_no_repair_is_false(steps, reference, goal, gain):
    """They begin after the audit, so only the confirmation can catch them."""
    assume(calculate(steps)[0] != goal)
    search = Search(world := Arithmetic(goal), steps, reference)
    world.forks_gain = {value: (value + gain) % 11 - value for value in range(11)}
    if repair := search.conclude():
        prefix, suffix = steps[: repair.start - 1], steps[repair.start - 1 + repair.length :]
        assert calculate([*prefix, *map(str, repair.replacement), *suffix])[0] == goal
    if search.runner.snapshots_misled:
        expected = brute_force(steps, reference, lambda run, _: calculate(run)[0] == goal, range(5))
        assert outline(repair) == expected


COMMANDS = ["echo 1 >> a", "echo 2 >> a", "echo 3 > b", "cat a", "mv a b", "ln -f a b", "rm -f b"]
STATE = "tail -vn9 a b 2>&1"


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 6))]
)
@pytest.mark.slow
def test_on_random_shell_runs(tmp_path, seed):
    shell = Shell(workdir="/tmp", env={"PATH": "/usr/bin"}, timeout=60)
    with closing(Bubblewrap(SandboxOptions())) as sandbox:

        def end_state(steps):
            with closing(sandbox.boot()) as machine:
                return [machine.run(step, shell) for step in (*steps, STATE)][-1].output

        chance = random.Random(seed)
        right = steps = chance.choices(COMMANDS, k=4)
        while end_state(steps) == (wanted := end_state(right)):
            at = chance.randrange(3)
            steps = right[:at] + chance.choices(COMMANDS, k=2) + right[at + 2 :]
        reference = right[at : at + 2]
        expected = brute_force(steps, reference, lambda run, _: end_state(run) == wanted, range(5))
    check = f'[ "$({STATE}; echo .)" = {shlex.quote(wanted)}. ]'
    case = shell_case(*steps, check=check, reference=reference, workdir="/tmp")
    assert expected is not None
    assert outline(repair(tmp_path, case).repair) == expected
