import os
import subprocess
import sys
from functools import cache
from typing import get_args

import pytest

from spanmend.cases.case import Case, Step
from spanmend.environments.protocol import open_environment
from spanmend.records.measures import FaultKind
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.studies.generation.failures import generate_failure

both = pytest.mark.parametrize("environment", ["tools", "booking"])


@cache
def failures(environment, failure_set="extended", split="eval"):
    return [
        generate_failure(environment, failure_set, seed, split, index)
        for seed in (3, 7)
        for index in range(25)
    ]


def play(case, actions):
    live = open_environment(case, SandboxOptions()).start()
    return tuple(Step.of(action, live.step(action)) for action in actions), live.judge().passed


@both
def test_a_stored_failure_replays_and_fails_and_its_reference_passes(environment):
    longest = generate_failure(environment, "extended", 3, "eval", 0, 64, 64)
    assert len(longest[0].reference) == 64
    assert all(6 <= len(case.reference) <= 16 for case, _ in failures(environment))
    for generated, _ in (*failures(environment), longest):
        case = Case.model_validate_json(generated.model_dump_json())
        assert play(case, case.actions) == (case.steps, False)
        steps, passed = play(case, case.reference)
        assert passed
        assert not any(step.exit_code for step in steps)


@both
def test_a_basic_failure_has_one_fault_of_any_kind_where_it_leaves_the_reference(environment):
    kinds = set()
    for case, provenance in failures(environment, "basic", "train"):
        (planted,) = provenance.planted
        kinds.add(planted.kind)
        assert not planted.decoy
        kept = planted.step - 1
        assert case.actions[:kept] == case.reference[:kept]
        assert case.actions[kept:] != case.reference[kept:]
    assert kinds == set(get_args(FaultKind))


@both
def test_extended_adds_second_faults_and_decoys(environment):
    shapes = {tuple(sorted(p.decoy for p in each.planted)) for _, each in failures(environment)}
    assert shapes == {(False,), (False, False), (False, True)}


@both
def test_a_task_s_digest_decides_its_split(environment):
    assert {int(case.task_id, 16) % 2 for case, _ in failures(environment)} == {1}
    assert {int(case.task_id, 16) % 2 for case, _ in failures(environment, "basic", "train")} == {0}


def test_failures_do_not_depend_on_the_process():
    script = (
        "from spanmend.studies.generation.failures import generate_failure\n"
        "for environment in ('tools', 'booking'):\n"
        "    for index in range(20):\n"
        "        print(generate_failure(environment, 'extended', 3, 'eval', index))"
    )
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert one == other != b""


def test_impossible_lengths_are_refused():
    with pytest.raises(ValueError, match="within 6 to 64"):
        generate_failure("tools", "basic", 3, "eval", 0, 6, 65)
