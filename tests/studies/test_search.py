"""A study's quick search against slow ones that take no shortcut."""

from itertools import product

import pytest

from spanmend.execution.opening import ExecutionOptions, open_case
from spanmend.execution.runner import AttemptRunner
from spanmend.proposers.finite import Delete, ReferenceSlices
from spanmend.proposers.protocol import Material
from spanmend.redaction.redactor import Redactor
from spanmend.search.candidates import Candidates
from spanmend.studies.audits import measure
from spanmend.studies.controlled import study_failure
from spanmend.studies.settings import ControlledSettings
from spanmend.studies.trials import Trials

on_both = pytest.mark.parametrize("environment", ["tools", "booking"])


def brute_force(case):
    """Every candidate is run from the start, in the search's order."""
    world, steps, size = case.environment.world(), len(case.steps), len(case.reference)
    actions, reference = ([*map(world.prepare, each)] for each in (case.actions, case.reference))
    slices = [(0, 0), *((a, a + n) for n in range(1, size + 1) for a in range(size - n + 1))]

    def passes(start, length, first, end):
        state = world.start
        for effect in (
            *actions[: start - 1],
            *reference[first:end],
            *actions[start - 1 + length :],
        ):
            state = effect(state)[0]
        return not world.fault(state)

    for length in range(min(4, steps) + 1):
        tried = product(range(1, steps - length + 2), slices)
        if found := [(start, part) for start, part in tried if passes(start, length, *part)]:
            starts = tuple(dict.fromkeys(start for start, _ in found))
            return length, starts, case.reference[slice(*found[0][1])]
    return None


@on_both
@pytest.mark.parametrize("count", [15, pytest.param(100, marks=pytest.mark.slow)])
def test_the_search_agrees_with_brute_force(environment, count):
    lengths = set()
    for index in range(count):
        line = study_failure(ControlledSettings(environment=environment), count, "train", index)
        repair = line.result.repair
        found = repair and (repair.length, repair.tied_starts, repair.replacement)
        assert found == brute_force(line.case), line.id
        lengths.add(repair and repair.length)
    assert len(lengths) > 2 or environment == "booking"  # there nearly every repair inserts


@on_both
@pytest.mark.parametrize(
    "index", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 4))]
)
def test_the_measures_are_those_of_the_ordinary_runner(environment, index):
    line = study_failure(ControlledSettings(environment=environment, max_steps=7), 1, "eval", index)
    case, material = line.case, Material(line.case, line.case.reference, (), 5)
    proposers = {"delete": Delete(material), "reference": ReferenceSlices(material)}
    with open_case(case, ExecutionOptions(), Redactor()) as replayer:
        runner = AttemptRunner(replayer, case.actions, replayer.replay(case.actions))
        runner.audit()
        slow = measure(Trials(runner, Candidates(case.actions, proposers)), range(5), case.id)
    others = {"attempts", "causes"}
    assert slow.model_dump(exclude=others) == line.measures.model_dump(exclude=others)
