"""What real runners printed for one small project, less most stack frames.

In each, a test prints lines that look like results, and two tests share a title.
"""

import re
import shutil
from pathlib import Path

import pytest

from spanmend.cases.case import Step
from spanmend.environments.protocol import Verdict
from spanmend.environments.shell.objections import vanished_tests
from spanmend.environments.shell.runner_output import read_output
from spanmend.environments.test_names import NESTED, short_name
from spanmend.explaining.reading import seen_failing
from spanmend.settings.flows import ExplainSettings
from tests.explaining.cases import broke, causes
from tests.helpers import cli, explain, run, shell_case

OUTPUTS = Path(__file__).with_name("runner_outputs")
A, B, C = (f"test/{each}.test.js" for each in "abc")
CART = ["cart > adds tax", "cart > deep #1 [x] > throws"]
HOOKED = ["same", "hooked > h1", "hooked > h2"]
BY_FILE = [*(f"{A} > {each}" for each in CART), *(f"{B} > {each}" for each in HOOKED), C]
OF_NODE = [*(f"node > {each}" for each in (*CART, *HOOKED, "all > h3", "parent > kid")), C]
OF_GO = [f"go > example.com/m/{each}" for each in ("a > TestSame", "a > TestTable/bad", "c")]
RUNS = {
    "node-20-tap": (OF_NODE, 5, 5),
    "node-26-spec": (OF_NODE, 5, 5),
    "jest-30": ([*BY_FILE, f"{B} > all > h3"], 4, 0),
    "jest-30-verbose": ([*BY_FILE, f"{B} > all > h3"], 4, 4),
    "jest-30-bail": (BY_FILE[:2], 0, 0),
    "vitest-3": ([*BY_FILE, f"{B} > all"], 4, 0),
    "vitest-4": ([*BY_FILE, f"{B} > all"], 4, 0),
    "vitest-4-verbose": ([*BY_FILE, f"{B} > all"], 4, 4),
    "mocha-12": ([f"mocha > {each}" for each in (*CART, "same", "hooked", "all")], 4, 4),
    "go-1.26": (OF_GO, 3, 3),
    "cargo-1.95": (["cargo > m > src/lib.rs > tests::same"], 4, 4),
}


def nested(name):
    return name.replace(" > ", NESTED)


def printed(runner):
    return (OUTPUTS / f"{runner}.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize("runner", RUNS)
def test_failures_are_named_and_passes_counted(runner):
    report, (failed, passed, named) = read_output(printed(runner), "/app"), RUNS[runner]
    assert {n for n, result in report.results.items() if result == "failed"} == {
        *map(nested, failed)
    }
    assert (report.passed, [*report.results.values()].count("passed")) == (passed, named)
    assert not any("fake" in name.lower() for name in report.results)
    said = report.messages[nested(failed[0])]
    assert re.search("[23]", said) and ".test.js" not in said


@pytest.mark.parametrize("runner", RUNS)
def test_a_runner_that_did_not_reach_its_totals_has_shown_nothing(runner):
    totals = r"(?m)^(?:. tests \d|Test Suites:| Test Files|  4 passing|FAIL\t.*s$|test result:)"
    text = printed(runner).replace("FAIL\texample.com/m/c", "")
    report = read_output(re.split(totals, text)[0])
    assert (report.results, report.passed) == ({}, None)


@pytest.mark.parametrize("runner", RUNS)
def test_a_failure_is_seen_in_a_step_but_not_one_with_a_shorter_title(runner):
    steps, test = [Step(action="test", output=printed(runner))], nested(RUNS[runner][0][0])
    assert (seen_failing(steps, [test]), seen_failing(steps, [test[:-4]])) == (1, None)


def test_tests_of_one_name_are_ranked_whatever_their_order():
    results = [f"{word} 1 - works\n  ---\n  ...\n" for word in ("ok", "not ok")]
    for order in (results, results[::-1]):
        totals = "# tests 2\n# suites 0\n# pass 1\n# fail 1\n# cancelled 0\n"
        assert read_output("".join(order) + totals).results == {
            nested("node > works"): "passed",
            nested("node > works (#2)"): "failed",
        }


@pytest.mark.parametrize(
    "test, short",
    [
        ("node > Array.from", "Array.from"),
        ("mocha > list > reads a[0] (#2)", "reads a[0]"),
        ("go > example.com/m > TestTable/bad", "TestTable/bad"),
        ("cart.test.js", "cart.test.js"),
    ],
)
def test_a_test_goes_by_its_title(test, short):
    assert short_name(nested(test)) == short


@pytest.mark.parametrize("test", ["node > works", f"{C} > works"])
def test_a_file_that_did_not_load_is_mended_once_its_tests_pass(test):
    other = {nested("node > other"): "passed"}
    before = Verdict(passed=False, tests=other | {C: "failed"}, tests_passed=1)
    mended = Verdict(passed=True, tests=other | {nested(test): "passed"}, tests_passed=2)
    assert vanished_tests(mended, before, lambda path: False) is None
    assert vanished_tests(Verdict(passed=True, tests=other, tests_passed=1), before, B.__eq__)


# It prints as Jest's default reporter does. A test passes if the file of its name exists.
LIKE_JEST = r"""p=0 f=0; echo 'FAIL a.test.js'
for t in $(sed -n "s/^it('\(.*\)')/\1/p" a.test.js); do
  if [ -e $t ]; then p=$((p+1)); else f=$((f+1)); printf '  ● %s\n\n    gone\n\n' $t; fi
done
printf 'Test Suites: 1 failed, 1 total\nTests: %s failed, %s passed, %s total\nSnapshots: 0\n' \
  $f $p $((p+f)); exit $f"""
ADDS, SKIPS = "echo \"it('new')\" >> a.test.js", "sed -i \"s/it('old/it.skip('old/\" a.test.js"


@pytest.mark.slow
@pytest.mark.parametrize(
    "steps, blamed",
    [
        ([ADDS, "rm old", "touch x; echo \"it('x')\" >> a.test.js"], [2]),
        ([f"{ADDS}; sed -i /old/d a.test.js"], []),
        ([SKIPS, "rm old", "sed -i s/.skip// a.test.js"], []),
    ],
    ids=["added", "replaced", "skipped"],
)
def test_an_unnamed_test_passed_only_if_it_was_there_to_run(tmp_path, steps, blamed):
    setup = ["touch old other; printf \"it('%s')\\n\" old other > a.test.js"]
    case = shell_case(*steps, setup=setup, check=LIKE_JEST)
    result = run(ExplainSettings, tmp_path, case, check_runs=1).case_folder("case").result()
    assert broke(result) == dict.fromkeys(blamed, (nested("a.test.js > old"),))
    verified = cli("verify", tmp_path / "run-0", "--re-execute")
    assert verified.returncode == 0, verified.stdout + verified.stderr


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node", path="/usr/local/bin:/usr/bin"), reason="needs Node")
def test_only_the_step_that_broke_an_old_test_of_node_is_blamed(tmp_path):
    def adds(title, holds):
        return f"echo \"test('{title}', () => assert({holds}))\" >> tax.test.js"

    head = "const test = require('node:test'), assert = require('assert'), tax = require('./tax')"
    setup = [
        "echo 'module.exports = x => x * 2' > tax.js",
        f'echo "{head}" > tax.test.js',
        adds("doubles", "tax(2) == 4"),
    ]
    steps = ["ls", adds("rounds", "tax(1) == 9"), "ls", "sed -i s/2/3/ tax.js"]
    result = explain(tmp_path, shell_case(*steps, setup=setup, check="node --test"), check_runs=1)
    assert broke(result) == {4: (nested("node > doubles"),)}
    assert causes(result) == [("harmful", "tax.js", 1, (4,))]
    assert "tax(2) == 4" in result.explanation.messages[nested("node > doubles")]
