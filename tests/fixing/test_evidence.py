"""What a model is told of a failure, and where it is asked. Neither may rest on the reference."""

import pytest

from spanmend.settings.flows import FixSettings, RepairSettings
from spanmend.studies.generation.failures import generate_failure
from tests.helpers import run, shell_case
from tests.models.scripted import Answer, says, serving

pytestmark = pytest.mark.slow
TESTS = """cat > test_shop.py <<E
import unittest, shop
class Shop(unittest.TestCase):
    def test_hidden_rate(self): self.assertEqual(shop.RATE, 20)
    def test_hidden_name(self): self.assertEqual(len(shop.NAME), 7)
E"""
SETUP = ["printf 'RATE = 20\\n\\n\\n\\n\\n\\n\\nNAME = \"\"\\n' > shop.py", TESTS]
STEPS = (
    "cat missing",
    "sed -i s/20/19/ shop.py",
    "echo 'print(1)' > repro.py",
    *["true"] * 3,
    "rm repro.py",
)
REFERENCE = ['sed -i \'s/""/"CORNERS"/\' shop.py']


def case(steps=STEPS, setup=SETUP, check="python3 -B -m unittest -v", reference=REFERENCE):
    return {**shell_case(*steps, check=check, reference=reference, setup=setup), "task": "t"}


def prompts(tmp_path, given, kind=RepairSettings, **settings):
    if kind is RepairSettings:
        settings = {"fix_attempts": 1, "max_model_spans": 2, "proposer": "model", **settings}
    with serving(t=[says("false") if kind is FixSettings else Answer("No.")]) as model:
        made = run(kind, tmp_path, given, **settings, **model.settings())
    return model.prompts("t"), made.case_folders()[0].result()


def test_it_is_told_the_breaking_step_and_its_lines_but_no_test(tmp_path):
    (first, _), result = prompts(tmp_path, case())
    assert "Step 2 broke a part of the task's check" in first
    assert "was made by step 2" in first
    assert "-RATE = 20\n+RATE = 19\n" in first
    assert "instead of step 2" in first
    assert "hidden" not in first
    assert (result.shown.evidence, result.shown.check_output) == (True, False)


def test_the_operator_may_allow_the_failing_tests(tmp_path):
    (first, _), result = prompts(tmp_path, case(), show_check_output=True)
    assert "test_hidden_rate, which had passed before it" in first
    assert "19 != 20" in first
    assert result.shown.check_output


def test_the_reference_changes_no_prompt_though_the_explanation_used_it(tmp_path):
    settings = {"show_check_output": True, "min_span_length": 2, "max_span_length": 2}
    steps = "sed -i s/20/19/ shop.py", "true", "true", "sed -i 's/RATE = /RATE = -/' shop.py"
    seen, result = prompts(tmp_path, case(steps), proposer="reference,model", **settings)
    assert "CORNERS" in str(result.explanation.causes)
    assert seen
    assert "CORNERS" not in str(seen)
    assert seen == prompts(tmp_path, case(steps, reference=()), **settings)[0]


def test_nor_does_it_when_the_cap_on_checks_is_reached(tmp_path):
    failures = [generate_failure("tools", "extended", 5, "eval", n)[0] for n in range(8)]
    given = [e.model_dump(mode="json") | {"task": str(n)} for n, e in enumerate(failures)]
    caps = {"max_span_length": 0, "fix_attempts": 1, "max_model_spans": 1, "max_checks": 3}

    def asked(proposer):
        with serving(**{each["task"]: [Answer("No.")] for each in given}) as model:
            run(RepairSettings, tmp_path, *given, proposer=proposer, **caps, **model.settings())
        return {task: model.prompts(task) for task, sent in model.requests.items() if sent}

    alone, beside = asked("model"), asked("reference,model")
    assert beside
    assert beside == {task: alone[task] for task in beside}


def test_evidence_that_was_never_sent_is_not_recorded_as_shown(tmp_path):
    _, result = prompts(tmp_path, case(), FixSettings, at=2, fix="loop", max_requests=1)
    assert not result.shown.evidence


def test_fix_tells_it_only_once_the_published_first_request_has_failed(tmp_path):
    loop, _ = prompts(tmp_path, case(), FixSettings, at=2, fix="loop", fix_attempts=2)
    once, _ = prompts(tmp_path, case(), FixSettings, at=2, fix="generate")
    assert [loop[0]] == once
    assert ["Step 2 broke" in each for each in loop[:2]] == [False, True]


def test_it_can_be_withheld(tmp_path):
    seen, result = prompts(tmp_path, case(), no_evidence=True)
    assert ("broke" in str(seen), result.shown.evidence) == (False, False)


def test_the_lines_of_a_secret_file_are_not_sent(tmp_path):
    setup = ["echo DB=$(echo tr0ub4dor | rev)-and-more > .env; cp .env /tmp/was"]
    given = case(["true", "echo DB=x > .env"], setup, "cmp -s .env /tmp/was", ())
    seen, _ = prompts(tmp_path, given)
    assert "this change to .env" in seen[0]
    assert "rod4bu0rt" not in str(seen)


@pytest.mark.parametrize(
    "steps, place",
    [
        (["cat missing", 'sed -i \'s/""/"x"/\' shop.py', *STEPS[2:]], "instead of step 2"),
        (
            ['sed -i \'s/""/"x"/\' shop.py', "echo '#' >> shop.py", "sed -i '$d' shop.py"],
            "instead of step 1",
        ),
        (["cat shop.py", "ls"], "at the end"),
    ],
)
def test_with_nothing_broken_it_is_first_asked_about_the_edit_that_lasts(tmp_path, steps, place):
    assert place in prompts(tmp_path, case(steps))[0][0]
