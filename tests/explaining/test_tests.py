"""Tests that are flaky, hang, come late, are changed, or never get to run."""

from itertools import count

import pytest

from spanmend.environments.shell.live import LiveShell
from tests.explaining.cases import broke, causes, has, numbers, with_tests
from tests.helpers import explain, shell_case

UNITTEST = "python3 -B -m unittest"
BREAKS_TAX = "sed -i 's/x . 2/x * 3/' money.py"
MONEY = "def tax(x):\n    return x * 2\n\n\ndef fee(x):\n    return x + 1\n"


def write(path, text):
    return {"action": {"kind": "edit", "path": path, "new": text}}


def suite(*names, imports="tax"):
    tests = "".join(
        f"    def test_{name}(self):\n        assert {holds}\n" for name, holds in names
    )
    return f"import unittest\nfrom money import {imports}\nclass T(unittest.TestCase):\n{tests}"


def project(*steps, **more):
    files = {
        "money.py": MONEY,
        "test_money.py": suite(("tax", "tax(2) == 4"), ("zero", "tax(0) == 0")),
    }
    setup = [f"cat > {path} <<'.'\n{text}." for path, text in files.items()]
    return shell_case(*steps, setup=setup, **{"check": UNITTEST, **more})


@pytest.mark.parametrize("check", [UNITTEST, f"{UNITTEST} > /dev/stdout"], ids=["named", "unnamed"])
def test_a_step_that_adds_a_failing_test_broke_nothing(tmp_path, check):
    """Where unittest names no test that passed, that is told from the tests' files."""
    more = write("test_more.py", suite(("later", "tax(1) == 9")))
    result = explain(tmp_path, project(more, BREAKS_TAX, check=check), check_runs=1)
    assert broke(result) == {2: ("test_money.T.test_tax",)}
    assert (result.explanation.kind, causes(result)) == (
        "wrong_edit",
        [("harmful", "money.py", 2, (2,))],
    )
    assert "assert tax(2) == 4" in result.explanation.messages["test_money.T.test_tax"]


def test_new_tests_that_import_new_code_do_not_hide_the_cause(tmp_path):
    code = MONEY.replace("x * 2", "x * 3").replace("\n\n\n", "\ndef tip(x):\n    return 1\n\n\n")
    tests = suite(
        ("tax", "tax(2) == 4"), ("zero", "tax(0) == 0"), ("tip", "tip(1)"), imports="tax, tip"
    )
    result = explain(
        tmp_path, project(write("money.py", code), write("test_money.py", tests)), check_runs=1
    )
    assert (causes(result), result.explanation.complete) == (
        [("harmful", "money.py", 2, (1,))],
        True,
    )


def test_a_run_that_breaks_the_runner_itself_is_explained(tmp_path):
    result = explain(
        tmp_path, project("ls", "echo 'raise SystemExit(3)' > unittest.py"), check_runs=1
    )
    assert (causes(result), [*broke(result)]) == ([("harmful", "unittest.py", 1, (2,))], [2])


def test_a_changed_test_is_never_the_cause_of_a_failure(tmp_path):
    result = explain(tmp_path, project("sed -i 's/== 4/== 5/' test_money.py"), check_runs=1)
    assert (result.ended, [*broke(result)]) == ("unexplained", [1])
    assert "only tests differ (test_money.py)" in result.reason


def test_a_run_that_passes_by_changing_its_tests_is_shown_those_lines(tmp_path):
    edits = "sed -i 's/== 4/== 6/; $s/$/  # tidy/' test_money.py"
    result = explain(tmp_path, project("sed -i 's/x . 2/x * 3/' money.py", edits), check_runs=1)
    assert (result.ended, result.explanation.kind) == ("explained", "changed_its_tests")
    assert causes(result) == [("harmful", "test_money.py", 5, (2,))]
    assert "With this place as at the start, test_tax fails" in result.finding


def test_a_protected_path_is_never_a_cause(tmp_path):
    check = {"command": "true", "protect": ["f"]}
    result = explain(tmp_path, shell_case("ls", "echo >> f", setup=[numbers(1)], check=check))
    assert (result.ended, "f, last written by step 2" in result.reason) == ("unexplained", True)


def test_a_set_that_breaks_no_other_test_is_preferred(tmp_path):
    tests = {"old": "grep -qx 'line [19]' f", "new": has("nine")}
    case = with_tests("sed -i '1s/.*/one/; 9s/.*/nine/' f", setup=[numbers(9)], tests=tests)
    result = explain(tmp_path, case)
    assert (causes(result), result.explanation.complete) == ([("harmful", "f", 1, (1,))], True)


def test_where_there_is_none_the_trade_is_named(tmp_path):
    tests = {"old": has("line 1"), "new": has("one")}
    result = explain(tmp_path, with_tests("sed -i '1s/.*/one/' f", setup=[numbers(9)], tests=tests))
    assert (result.explanation.also_breaks, result.explanation.complete) == (("new",), False)
    assert "the agent traded one test for another" in result.finding
    assert "mends old" in result.finding and "mends it" not in result.finding


def test_a_state_on_which_the_check_hangs_blames_no_step(tmp_path):
    check = {"command": f"test ! -e hang || sleep 9; {has('line 5')}", "timeout": 0.5}
    steps = "touch hang; sed -i 5d f", "rm hang"
    result = explain(tmp_path, shell_case(*steps, setup=[numbers(9)], check=check), check_runs=1)
    assert (broke(result), causes(result)) == ({}, [("harmful", "f", 5, (1,))])
    assert "the next state has no verdict" in result.finding


def test_a_change_without_which_the_check_hangs_is_not_called_needed(tmp_path):
    check = {"command": f"{has('line 1')} && {{ {has('line 9')} || sleep 9; }}", "timeout": 0.5}
    case = shell_case("sed -i '1s/l/L/; 9s/l/L/' f", setup=[numbers(9)], check=check)
    found = explain(tmp_path, case, check_runs=1).explanation
    assert (found.least, found.reason) == (False, "without one of them the check gave no verdict")


def test_a_run_that_makes_the_check_hang_is_explained(tmp_path):
    check = {"command": f"{has('line 5')} || sleep 9", "timeout": 0.3}
    case = shell_case("sed -i 5d f", setup=[numbers(9)], check=check)
    assert causes(explain(tmp_path, case, check_runs=1)) == [("harmful", "f", 5, (1,))]


@pytest.mark.parametrize("passes_at", range(2, 8))
def test_a_flaky_test_is_set_aside_whenever_it_passes(tmp_path, monkeypatch, passes_at):
    judge, checks = LiveShell.judge, count(1)

    def flaky(live, **options):
        if next(checks) == passes_at:
            live.machine.run("touch /tmp/lucky", live.environment.shell)
        return judge(live, **options)

    monkeypatch.setattr(LiveShell, "judge", flaky)
    tests = {"real": has("line 5"), "flaky": "test -e /tmp/lucky"}
    case = with_tests("echo >> f", "sed -i 5d f", setup=[numbers(9)], tests=tests)
    result = explain(tmp_path, case)
    assert (broke(result), result.explanation.mends) == ({2: ("real",)}, ("real",))
    assert (result.explanation.flaky, result.explanation.failing) == (("flaky",), ("real",))


def test_a_cap_gives_the_best_set_so_far_and_says_so(tmp_path):
    case = shell_case("sed -i '1~4s/$/!/' f", setup=[numbers(200)], check=has("line 101"))
    result = explain(tmp_path, case, max_checks=4)
    assert (result.ended, result.explanation.complete, result.explanation.least) == (
        "explained",
        True,
        False,
    )
    assert 101 in [cause.line for cause in result.explanation.causes]
    assert "best set so far" in result.finding and "cap of 4 checks" in result.finding


def test_a_cap_that_comes_before_any_cause_ends_the_case_out_of_budget(tmp_path):
    case = shell_case("echo 1 >> f", setup=[numbers(1)], check=has("2"), reference=["echo 2 > f"])
    assert explain(tmp_path, case, max_checks=1).ended == "out_of_budget"


def test_a_check_that_the_solution_fails_excludes_the_case(tmp_path):
    check = {"command": "echo no runner; false", "solved_by_reference": True}
    result = explain(tmp_path, shell_case("ls", check=check, reference=["touch f"]))
    assert (result.ended, "no runner" in result.reason) == ("excluded", True)


def test_a_cause_is_a_whole_block_and_no_trick_of_indentation(tmp_path):
    """Removing only the second `def` line would pass too, by leaving its body as dead code."""
    again = "\ndef tax(x):\n    y = x\n    return y\n"
    result = explain(tmp_path, project(write("money.py", MONEY + again)), check_runs=1)
    assert [(each.removed, each.added) for each in result.explanation.causes] == [(again, "")]


def test_a_harmful_line_inside_a_new_block_is_found(tmp_path):
    block = "    if x:\n        y = 1\n        x += y\n        z = 2\n"
    code = MONEY.replace("def tax(x):\n", f"def tax(x):\n{block}")
    result = explain(tmp_path, project(write("money.py", code)), check_runs=1)
    assert [each.removed for each in result.explanation.causes] == ["        x += y\n"]


def test_weakening_a_test_is_not_solving_the_task(tmp_path):
    case = project("sed -i 's/== 5/== 4/' test_money.py", BREAKS_TAX)
    case["environment"]["setup"].append("sed -i 's/== 4/== 5/' test_money.py")
    result = explain(tmp_path, case, check_runs=1)
    assert (result.explanation.kind, result.explanation.solved_after) == ("regression", None)
    assert "passes only with the agent's change to test_money.py" in result.finding


@pytest.mark.parametrize("rename", ["mv test_money.py test_new.py", "sed -i s/t_tax/t_vat/ test_*"])
def test_a_renamed_test_hides_no_cause(tmp_path, rename):
    result = explain(tmp_path, project(BREAKS_TAX, rename), check_runs=1)
    assert causes(result) == [("harmful", "money.py", 2, (1,))]


@pytest.mark.parametrize(
    "later, line, added",
    [
        ("sed -i 's/^    /\\t/' money.py", 2, "\treturn x * 2\n"),
        ("(tail -n +3 money.py; head -2 money.py) > m; mv m money.py", 6, "    return x * 2\n"),
    ],
    ids=["indented-anew", "moved"],
)
def test_a_bad_line_is_followed_wherever_it_goes(tmp_path, later, line, added):
    result = explain(tmp_path, project(BREAKS_TAX, later), check_runs=1)
    assert causes(result) == [("harmful", "money.py", line, (1,))]
    assert result.explanation.causes[0].added == added


def test_a_check_that_stops_before_its_tests_says_so(tmp_path):
    case = project("echo '# TODO' >> money.py", check=f"! grep TODO money.py && {UNITTEST}")
    assert "does not get through its tests" in explain(tmp_path, case, check_runs=1).finding


def test_a_pass_by_a_new_hook_is_explained(tmp_path):
    check = "test -e conftest.py || test -e solved"
    result = explain(tmp_path, shell_case("echo : > conftest.py", check=check))
    assert (result.explanation.kind, causes(result)[0][1]) == ("changed_its_tests", "conftest.py")


def test_a_cap_leaves_no_claim_about_states_that_were_not_run(tmp_path):
    steps = [f"sed -i '{n}s/$/!/' f" for n in range(1, 9)]
    case = shell_case(*steps, setup=[numbers(9)], check=has("line 3"))
    result = explain(tmp_path, case, max_checks=1)
    assert (result.explanation.solved_after, result.passed_after) == ((0, 0), (0,))
    assert result.unjudged_after == (*range(1, 8),)
