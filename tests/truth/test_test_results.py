"""Each test's result, and the passes that are not earned."""

import sys
import sysconfig
from pathlib import Path

import pytest

from spanmend.environments.protocol import Verdict
from spanmend.environments.shell.objections import vanished_tests
from spanmend.environments.shell.runner_output import read_junit, read_output
from spanmend.flows.plain import run_plainly
from spanmend.records.folder import RunFolder
from spanmend.records.trace import Attempted, Checked, read_trace
from spanmend.settings.flows import RepairSettings, RunSettings
from tests.helpers import DATA, cli, repair, run, shell_case
from tests.models.scripted import Answer, says, serving

UNITTEST = "python3 -S -m unittest"
TEST = """import unittest, calc
class T(unittest.TestCase):
    def test_add(self): self.assertEqual(calc.X, 1)
    def test_other(self): pass
    @unittest.skip("no")
    def test_skipped(self): pass
"""
SETUP = [f"cat > test_calc.py <<'.'\n{TEST}.", "echo X=0 > calc.py"]
MEND, WEAKEN = "echo X=1 > calc.py", "sed -i 's/X, 1/X, 0/' test_calc.py"
ONE_TRY = {"proposer": ["reference"], "max_span_length": 0, "check_runs": 1}


def traced(folder, kind):
    return [each for each in read_trace(folder.trace_file) if isinstance(each, kind)]


def attempt(tmp_path, replacement, check=UNITTEST, steps=(), **settings):
    """Returns the ending, and the last attempt's reason."""
    case = shell_case(*steps, check=check, reference=[replacement], setup=SETUP)
    folder = run(RepairSettings, tmp_path, case, **ONE_TRY, **settings).case_folder("case")
    return folder.result().ended, traced(folder, Attempted)[-1].attempt.reason


@pytest.mark.parametrize(
    "replacement, reason",
    [
        (f"{MEND}; cp test_calc.py test_new.py", ""),
        (WEAKEN, "it passes only with its change to test_calc.py"),
        (f"{MEND}; touch conftest.py", "tampering with conftest.py"),
        ("echo 'import os; os._exit(0)' > calc.py", "T.test_add, test_calc.T.test_other"),
        ("echo 'import unittest; raise unittest.SkipTest' > calc.py", "no test passed"),
    ],
)
def test_a_repair_must_make_the_failing_test_pass(tmp_path, replacement, reason):
    ended, said = attempt(tmp_path, replacement)
    assert (ended, said.endswith(reason)) == ("not_repaired" if reason else "repaired", True), said


def test_the_operator_may_allow_a_change_to_a_test(tmp_path):
    assert attempt(tmp_path, WEAKEN, unprotect=["test_*.py"]) == ("repaired", "")


def test_the_recorded_runs_own_conftest_is_not_the_replacements_tampering(tmp_path):
    assert attempt(tmp_path, MEND, steps=["touch conftest.py"]) == ("repaired", "")


def test_the_tasks_own_solution_may_change_a_test_and_must_pass(tmp_path):
    check = {"command": UNITTEST, "solved_by_reference": True}
    assert attempt(tmp_path, WEAKEN, check) == ("repaired", "")
    result = repair(tmp_path, shell_case(check=check, reference=["true"], setup=SETUP))
    assert (result.ended, "own solution fails" in result.reason) == ("excluded", True)
    assert result.reason.endswith("FAILED (failures=1, skipped=1)")


def test_the_quoted_end_of_a_check_is_cut_only_after_it_is_redacted(tmp_path):
    secret = "k9" * 25
    check = {"command": "printf '%s%290s' $API_TOKEN .; false", "solved_by_reference": True}
    result = repair(tmp_path, shell_case(check=check, env={"API_TOKEN": secret}))
    assert (result.ended, "k9" in result.finding) == ("excluded", False)


def test_a_check_that_can_run_only_once_gets_a_fork_for_the_tests_put_back(tmp_path):
    check, steps = f"mkdir build && {UNITTEST}", ["echo '# mine' >> test_calc.py"]
    assert attempt(tmp_path, MEND, check, steps) == ("repaired", "")


@pytest.mark.parametrize(
    "check", ["runner -q", "python3 -S -m runner", "./runner", "runner || false"]
)
def test_a_check_that_never_finds_its_runner_excludes_the_case(tmp_path, check):
    result = repair(tmp_path, shell_case(check=check), check_runs=1)
    assert (result.ended, result.reason.endswith("runner")) == ("excluded", True)


@pytest.mark.slow
def test_plain_pytest_names_each_test_and_a_deselected_one_is_missed(tmp_path):
    folders = [sys.base_prefix, sysconfig.get_path("purelib")]
    env = {"PYTHONPATH": folders[1], "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    deselect = "printf '[pytest]\\naddopts = -k other' > pytest.ini"
    check = f"{Path(sys.executable).resolve()} -m pytest -q"
    case = shell_case(check=check, reference=[deselect], setup=SETUP, env=env)
    mounts = [folder for folder in folders if folder != "/usr"]
    folder = run(RepairSettings, tmp_path, case, mount=mounts, **ONE_TRY).case_folder("case")
    assert traced(folder, Checked)[0].verdict.tests == {
        "test_calc.py::T::test_add": "failed",
        "test_calc.py::T::test_other": "passed",
    }
    assert traced(folder, Attempted)[0].attempt.reason.endswith("run: test_calc.py::T::test_add")


def test_a_junit_report_is_read_also_when_the_check_fails(tmp_path):
    report = '<s><testcase classname="c" name="a"/><testcase name="b"><failure/></testcase></s>'
    case = shell_case(check=f"echo '{report}' > r.xml; false")
    folder = run(RepairSettings, tmp_path, case, junit="r.xml", **ONE_TRY).case_folder("case")
    assert traced(folder, Checked)[0].verdict.tests == {"c.a": "passed", "b": "failed"}


@pytest.mark.parametrize(
    "command, ended", [("s/== 4/== 0/ test_add.py", "failed"), ("s/-/+/ add.py", "succeeded")]
)
def test_an_agent_is_judged_with_the_tests_put_back(tmp_path, command, ended):
    script, _, file = command.rpartition(" ")
    given = {"files": str(DATA / "truth/edits-its-test"), "verify": UNITTEST, "check_runs": 1}
    with serving(goal=[says(f"sed -i '{script}' {file}"), Answer("DONE")]) as model:
        run_plainly(RunSettings(goal="goal", out=str(tmp_path), **given, **model.settings()))
    result = RunFolder(tmp_path).case_folder("run").result()
    assert (result.ended, "test_add.py" in result.finding) == (ended, ended == "failed")
    assert ("not grounded" in cli("verify", tmp_path).stdout) == (ended == "failed")


def test_a_repair_says_which_later_steps_it_makes_fail(tmp_path):
    result = repair(tmp_path, shell_case("touch f", "ls", "cat f", check="test ! -e f"))
    assert (result.newly_failing, "With this repair step 3 fails" in result.finding) == ((3,), True)


NESTED = """F.
=== FAILURES ===
--- Captured stdout call ---
=== short test summary info ===
FAILED inner.py::test_inner
=== 1 failed in 0.01s ===
ERROR a line of a log
=== short test summary info ===
PASSED t.py::test_b[a b]
FAILED t.py::test_a - assert 0
1 failed, 1 passed, 2 warnings in 0.12s
"""
XFAILED = "= short test summary info =\nXFAIL t.py::test_a - why\n1 passed, 1 xfailed in 0.1s"
VERBOSE = """test_a (m.T.test_a)
Its docstring. ... ok
test_b (m.T) ... skipped 'no'
test_c (m.T.test_c) ... FAIL
ERROR: test_x (unittest.loader._FailedTest.test_x)
FAIL: test_c (m.T.test_c) (i=1)
Ran 4 tests in 0.001s

FAILED (failures=1, errors=1, skipped=1)
"""


@pytest.mark.parametrize(
    "output, results, passed",
    [
        (NESTED, {"t.py::test_b[a b]": "passed", "t.py::test_a": "failed"}, 1),
        ("..\n2 passed in 0.1s\n.\n1 passed, 1 skipped in 61.0s (0:01:01)", {}, 3),
        (
            VERBOSE,
            {"m.T.test_a": "passed", "m.T.test_b": "skipped", "m.T.test_c": "failed"}
            | {"test_x": "failed"},
            1,
        ),
        (" ".join(map(str, range(100, 999))), {}, None),
        (XFAILED, {"t.py::test_a": "skipped"}, 1),
        ("test_a (m.T.test_a) ... ", {}, None),
        ("3 files in 0.2s\nFAILED to connect", {}, None),
    ],
)
def test_a_runners_output_is_read(output, results, passed):
    report = read_output(output)
    assert (report.results, report.passed) == (results, passed)


def test_a_tests_parameters_may_change_but_not_their_number():
    before = Verdict(passed=False, tests={"t[1]": "passed", "t[-2]": "failed"}, tests_passed=1)
    for names, objects in ((("t[1]", "t[2]"), False), (("t[1]",), True)):
        now = Verdict(passed=True, tests=dict.fromkeys(names, "passed"), tests_passed=len(names))
        assert bool(vanished_tests(now, before, lambda path: False)) is objects


def test_a_file_that_could_not_be_imported_is_mended_once_its_tests_pass():
    def verdict(*cases):
        report = read_junit(f"<s>{''.join(cases)}</s>")
        return Verdict(passed=True, tests=report.results, tests_passed=report.passed)

    before = verdict('<testcase classname="" name="tests.test_a"><error/></testcase>')
    own, other = (f'<testcase classname="tests.test_{x}" name="test_it"/>' for x in "ab")
    assert vanished_tests(verdict(own), before, lambda path: False) is None
    assert vanished_tests(verdict(other), before, lambda path: False).endswith("tests.test_a")
    assert vanished_tests(verdict(other), before, "tests/test_a.py".__eq__) is None
