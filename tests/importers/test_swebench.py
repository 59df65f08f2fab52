"""SWE-bench's rows, in each of their published forms. No case that runs here has an image."""

import json
import sys
import sysconfig
from pathlib import Path

import duckdb
import pytest
from pydantic import ValidationError

from spanmend.cases.case import Check
from spanmend.environments.protocol import Verdict
from spanmend.environments.shell.objections import skipped_tests
from spanmend.environments.shell.runner_output import START_OF_TESTS, read_runner
from spanmend.errors import InputError
from spanmend.importers.benchmarks.swebench_commands import default_install, offline
from spanmend.importers.overrides import Overrides
from tests.helpers import PUBLIC_DATA, parse, repair, replay, shell_case

REAL_ROWS = PUBLIC_DATA / "swebench/instances.jsonl"
LIBRARIES = sysconfig.get_path("purelib")
PYTHON = Path(sys.executable).resolve()
START = {
    "m.py": "X = 1\n",
    # This pip installs nothing, and reaches for nothing.
    "bin/python": f'#!/bin/sh\n[ "$2" != pip ] || exec touch /tmp/installed\nexec {PYTHON} "$@"\n',
    "bin/pytest": '#!/bin/sh\nexec python -m pytest "$@"\n',
    "tests/runtests.py": "import sys, unittest\nsys.path[:0] = ['.']\n"
    "unittest.main(None, argv=['', '-v', *(a for a in sys.argv[1:] if a[0].isalpha())])\n",
}
MEND = "echo 'X = 2' > m.py"
TEST_X = "import m, os, pytest\ndef test_x(): assert m.X == 2\n"
SKIPS_Y = f"{TEST_X}@pytest.mark.skip(reason='one core')\ndef test_y(): pass\n"
X, Y = "test_m.py::test_x", "test_m.py::test_y"


def adding(path, text):
    lines = "".join(f"+{line}\n" for line in text.splitlines())
    head = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n"
    return f"{head}@@ -0,0 +1,{len(text.splitlines())} @@\n{lines}"


def row(tests=TEST_X, **fields):
    return {
        "instance_id": "acme__m-1",
        "patch": "diff --git a/m.py b/m.py\n--- a/m.py\n+++ b/m.py\n@@ -1 +1 @@\n-X = 1\n+X = 2\n",
        "test_patch": adding("test_m.py", tests),
        "FAIL_TO_PASS": [X],
        "PASS_TO_PASS": [],
        **fields,
    }


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return folder


def saved(tmp_path, *rows):
    lines = (each if isinstance(each, str) else json.dumps(each) for each in rows)
    return write(tmp_path, {"rows.jsonl": "\n".join(lines) + "\n"}) / "rows.jsonl"


def completed(path, id="acme__m-1", **environment):
    case = parse({**shell_case(id=id, **environment), "task_id": id})
    return Overrides(task=[str(path)]).apply(case)


def worked_on(flow, tmp_path, instance, *steps, network=False, **settings):
    env = {"PATH": "/testbed/bin:/usr/bin:/bin", "PYTHONPATH": LIBRARIES}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return flow(
        tmp_path,
        shell_case(*steps, env=env, network=network),
        task=str(saved(tmp_path, instance)),
        files=str(write(tmp_path / "start", START)),
        mount=[folder for folder in (sys.base_prefix, LIBRARIES) if folder != "/usr"],
        check_runs=1,
        **settings,
    )


def passes(tmp_path, instance, *steps, **settings):
    return worked_on(replay, tmp_path, instance, *steps, **settings).replay.check_passed


@pytest.mark.slow
def test_pytest_may_skip_a_test_that_passed_before_but_not_one_that_failed(tmp_path):
    assert passes(tmp_path, row(SKIPS_Y, PASS_TO_PASS=[Y]), MEND) is True
    assert passes(tmp_path, row(SKIPS_Y, FAIL_TO_PASS=[Y], PASS_TO_PASS=[X]), MEND) is False


@pytest.mark.slow
def test_django_may_skip_a_test_that_passed_before_but_not_one_that_failed(tmp_path):
    tests = (
        "import m, unittest\nclass T(unittest.TestCase):\n"
        "    def test_x(self): assert m.X == 2\n"
        "    @unittest.skip('one core')\n    def test_y(self): pass\n"
    )
    x, y = ([f"test_{name} (test_m.T.test_{name})"] for name in "xy")
    django = row(instance_id="django__toy-1", test_patch=adding("tests/test_m.py", tests))
    assert passes(tmp_path, django | {"FAIL_TO_PASS": x, "PASS_TO_PASS": y}, MEND) is True
    assert passes(tmp_path, django | {"FAIL_TO_PASS": y, "PASS_TO_PASS": x}, MEND) is False


@pytest.mark.parametrize(
    "runner, output, name, result",
    [
        ("pytest", "t.py::a SKIPPED (it FAILED once) [ 50%]", "t.py::a", "skipped"),
        ("pytest", "t.py::T::a <- base.py SKIPPED", "t.py::T::a", "skipped"),
        ("pytest", "[gw1] [ 50%] SKIPPED t.py::a[x y]", "t.py::a[x", "skipped"),
        ("pytest", "t.py::a[x y] SKIPPED\nPASSED t.py::a[x z]", "t.py::a[x", "passed"),
        ("pytest", "PASSED t.py::a[x y]\nFAILED t.py::a[x z] - no", "t.py::a[x", "failed"),
        ("pytest", "PASSED t.py::a[x y]\nFAILED t.py::a[x z] - no", "t.py::a[x y]", "passed"),
        ("pytest", "PASSED t.py::a[x - y]", "t.py::a[x - y]", "passed"),
        ("pytest", "XFAIL t.py::a[x - y] - [z]", "t.py::a[x - y]", "passed"),
        ("pytest", "PASSED t.py::a[x  y]", "t.py::a[x y]", "passed"),
        ("pytest", "PASSED t.py::a[x[0], y]", "t.py::a[x[0]", "passed"),
        ("pytest", "PASSED t.py::a[/testbed/m.py]", "t.py::a[/m.py]", "passed"),
        ("pytest", f"PASSED t.py::a\n+ : '{START_OF_TESTS}'\n", "t.py::a", "failed"),
        ("django", "test_a (m.T)\nSays so. ... skipped 'no'", "Says so.", "skipped"),
        ("django", "test_a (m.T) ... expected failure", "test_a (m.T)", "failed"),
        ("sympy", "test_a numpy is not installed s   [OK]", "test_a", "skipped"),
        ("sympy", "test_a Slow w", "test_a", "skipped"),
        ("sympy", "test_a ok\ntest_a no numpy s", "test_a", "passed"),
        ("sympy", "test_a took 3 s\nF\n___ x/test_m.py:test_a ___", "test_a", "failed"),
        ("sympy", "test_a Timeout T", "test_a", "failed"),
    ],
)
def test_a_listed_name_gets_its_result(runner, output, name, result):
    report = read_runner(runner, output)
    unmet = [bool(report.not_passed([name], may_skip)) for may_skip in ([], [name])]
    assert unmet == [result != "passed", result == "failed"]


@pytest.mark.slow
@pytest.mark.parametrize("name, passed", [("test_y[a b]", True), ("test_y[a", False)])
def test_a_whole_name_is_not_failed_by_another_that_begins_like_it(tmp_path, name, passed):
    tests = f"{TEST_X}@pytest.mark.parametrize('s', ['a b', 'a c'])\ndef test_y(s): assert 'b' in s"
    assert passes(tmp_path, row(tests, PASS_TO_PASS=[f"test_m.py::{name}"]), MEND) is passed


def test_only_a_test_that_must_pass_may_be_skipped():
    with pytest.raises(ValidationError, match="`may_skip` names b"):
        Check(command="true", runner="pytest", must_pass=("a",), may_skip=("b",))
    assert "may_skip" not in Check(command="true").model_dump()


@pytest.mark.slow
@pytest.mark.parametrize(
    "skips_if, ended", [("os.path.exists('off')", "not_repaired"), ("True", "repaired")]
)
def test_a_repair_that_makes_a_test_skip_earns_no_pass(tmp_path, skips_if, ended):
    tests = f"{TEST_X}@pytest.mark.skipif({skips_if}, reason='')\ndef test_y(): pass"
    instance = row(tests, PASS_TO_PASS=[Y])
    steps = (f"{MEND}; touch off", "echo 'X = 3' > m.py; rm -f off")
    result = worked_on(repair, tmp_path, instance, *steps, proposer=["delete"], max_span_length=1)
    assert result.ended == ended


@pytest.mark.slow
def test_a_repair_that_makes_a_test_an_expected_failure_earns_no_pass(tmp_path):
    tests = f"{TEST_X}def test_y():\n    if os.path.exists('off'): pytest.xfail()"
    instance = row(tests, PASS_TO_PASS=[Y])
    steps = (f"{MEND}; touch off", "echo 'X = 3' > m.py; rm -f off")
    result = worked_on(repair, tmp_path, instance, *steps, proposer=["delete"], max_span_length=1)
    assert result.ended == "not_repaired"


@pytest.mark.parametrize(
    "test, listed", [("t.py::a[x y]", "t.py::a[x"), ("m.T.test_a", "test_a"), ("Says so.",) * 2]
)
def test_a_skip_is_excused_only_by_a_baseline_that_has_it_too(test, listed):
    def objects(*results):
        now = Verdict(passed=True, tests={test: "skipped", "unlisted": "skipped"})
        baselines = (Verdict(passed=False, tests={test: result}) for result in results)
        return bool(skipped_tests(now, [listed], baselines, lambda path: False))

    assert objects("passed", "passed") and objects("failed")
    assert not objects("skipped") and not objects("failed", "skipped")


def eval_script(instance, reset):
    return (
        "#!/bin/bash\nset -uxo pipefail\ncd /testbed\nexport OWN=1\ngit show\n"
        f"python -m pip install -e .[test]\n{reset}\n"
        f"git apply -v - <<'EOF_1'\n{instance['test_patch']}\nEOF_1\n"
        f": '{START_OF_TESTS}'\npytest -rA test_m.py\n: '>>>>> End Test Output'\n{reset}\n"
    )


def of_swebench_5(tests=TEST_X, reset="git checkout 0123abcd && rm -f test_m.py", **fields):
    instance = row(tests, log_parser="parse_log_pytest_v2", eval_type="pass_and_fail")
    return instance | {"eval_script": eval_script(instance, reset), **fields}


@pytest.mark.slow
def test_a_rows_own_script_runs_on_its_own_tests(tmp_path):
    instance = of_swebench_5(f"{SKIPS_Y}os.environ['OWN']", PASS_TO_PASS=[Y])
    assert passes(tmp_path, instance, MEND) is True
    assert passes(tmp_path, instance, "echo 'def test_x(): pass' > test_m.py") is False


@pytest.mark.parametrize(
    "fields",
    [
        {"test_patch": adding("other.py", "1")},
        {"reset": "rm -f test_m.py build.log"},
        {"eval_script": "git apply /tests.diff\npytest -rA"},
    ],
)
def test_a_script_that_brings_its_tests_in_another_way_is_left_whole(tmp_path, fields):
    instance = of_swebench_5(**fields)
    check = completed(saved(tmp_path, instance)).check
    assert (check.command, check.patch) == (instance["eval_script"], None)


REBENCH = {
    "install": "python -m pip install -e .[all]",
    "eval_commands": ["export OWN=1"],
    "test_cmd": "pytest -rA -o python_functions=check",
    "log_parser": "parse_log_pytest",
    "pre_install": None,
}


@pytest.mark.slow
def test_swe_rebench_runs_its_own_command_on_the_patched_files(tmp_path):
    tests = "import m, os\ndef check_x(): assert m.X == 2 and os.environ['OWN']"
    instance = row(tests, install_config=REBENCH, FAIL_TO_PASS=["test_m.py::check_x"])
    instance["test_patch"] += adding("data.txt", "no test")
    assert passes(tmp_path, instance, MEND) is True


@pytest.mark.slow
@pytest.mark.parametrize("granted", [True, False])
def test_the_project_is_installed_where_the_network_is_granted(tmp_path, granted):
    instance = row(f"{TEST_X}open('/tmp/installed')", repo="pallets/flask")
    assert passes(tmp_path, instance, MEND, network=granted, allow_network=granted) is granted


@pytest.mark.parametrize("instance", [of_swebench_5(), row(install_config=REBENCH)])
def test_a_rows_own_install_step_needs_the_network_too(tmp_path, instance):
    online, without = (completed(saved(tmp_path, instance), network=n).check for n in (True, False))
    assert "\npython -m pip install -e" in online.command
    assert "\n: python -m pip install -e" in without.command


@pytest.mark.parametrize(
    "install, without_network",
    [
        ("(cd a && /v/bin/pip3 install -U -e .)", "(cd a && : /v/bin/pip3 install -U -e .)"),
        ("pip install .; ls -e", "PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0 pip install .; ls -e"),
        (default_install("django/django", "2.2"), "python setup.py install"),
        (default_install("django/django", "3.0"), ": python -m pip install -e ."),
        (default_install("django/channels", "2.2"), ""),
    ],
)
def test_an_install_that_copies_the_project_runs_without_the_network(install, without_network):
    assert offline(install) == without_network


def test_a_rows_image_is_for_a_case_that_has_none(tmp_path):
    path = saved(tmp_path, row(docker_image="registry.invalid/m:1"))
    assert completed(path).environment.image == "registry.invalid/m:1"
    assert completed(path, image="registry.invalid/n").environment.image == "registry.invalid/n"


def test_another_repository_of_djangos_owner_gets_the_runner_of_its_tests(tmp_path):
    path = saved(tmp_path, row(instance_id="django__channels-1", repo="django/channels"))
    check = completed(path, "django__channels-1").check
    assert (check.runner, "runtests" in check.command) == ("pytest", False)


@pytest.mark.parametrize(
    "fields, words",
    [
        ({"log_parser": "parse_log_gotest", "eval_script": "go test ./..."}, "parse_log_gotest"),
        ({"install_config": REBENCH | {"log_parser": "parse_log_jest"}}, "parse_log_jest"),
        ({"FAIL_TO_PASS": ["tests::it_works"]}, "the runner of acme/m"),
        ({"FAIL_TO_PASS": ["test_a (m.T)"], "repo": "django/daphne"}, "runner of django/daphne"),
        ({"eval_type": "fail_only"}, "fail_only"),
    ],
)
def test_a_runner_that_is_not_known_excludes_the_case(tmp_path, fields, words):
    result = replay(tmp_path, shell_case("ls"), task=str(saved(tmp_path, row(**fields))))
    assert (result.ended, words in result.reason) == ("excluded", True)


@pytest.mark.parametrize(
    "fields, words",
    [
        ({"test_patch": None, "image_name": "registry.invalid/m"}, "SWE-smith"),
        ({"FAIL_TO_PASS": None, "fail_to_pass": "['a']"}, "SWE-bench Pro"),
        ({"install_config": REBENCH | {"install": ["make"]}}, "SWE-rebench V2"),
        ({"FAIL_TO_PASS": []}, "FAIL_TO_PASS"),
        ({"PASS_TO_PASS": "["}, "PASS_TO_PASS"),
        ({"image": "../root"}, "not a path"),
    ],
)
def test_a_bad_row_costs_only_its_own_cases(tmp_path, fields, words):
    bad = row(instance_id="acme__m-2", **fields)
    path = saved(tmp_path, bad, row())
    assert completed(path).must_pass == (X,)
    assert words in completed(path, "acme__m-2").excluded
    with pytest.raises(InputError, match=words):
        completed(saved(tmp_path, bad))


def test_rows_that_name_no_instance_are_left_out_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr("spanmend.importers.benchmarks.swebench_rows.warn", (said := []).append)
    assert completed(saved(tmp_path, row(), "{", {"instance_id": 7})).must_pass == (X,)
    assert "2 rows" in said[0] and "line 2" in said[0]


@pytest.mark.parametrize("given", ["", "data", "data/test-0.parquet"])
def test_a_data_set_is_read_from_parquet(tmp_path, given):
    rebench = row(instance_id="acme__m-2", install_config=REBENCH, version="1.10")
    rows = saved(tmp_path, row(PASS_TO_PASS=[Y]), rebench)
    folder = write(tmp_path / "set", {"README.md": "", "data/test-0.parquet": ""})
    duckdb.read_json(str(rows)).write_parquet(str(folder / "data/test-0.parquet"))
    assert completed(folder / given).check == completed(rows).check
    assert "python_functions" in completed(folder / given, "acme__m-2").check.command


def task_folder(instance):
    lists = {name: instance[name] for name in ("FAIL_TO_PASS", "PASS_TO_PASS")}
    return {
        "task.yaml": "repo: acme/m\nlog_parser: parse_log_pytest_v2\nversion: '1.0'\n",
        "tests.json": json.dumps(lists),
        "gold.patch": instance["patch"],
        "test.patch": instance["test_patch"],
        "eval.sh": instance["eval_script"],
        "problem_statement.md": "Fix it.\r\n",
    }


@pytest.mark.parametrize("given", ["", "tasks", "tasks/acme__m-1"])
def test_a_task_folder_gives_what_its_row_gives(tmp_path, given):
    instance = of_swebench_5(problem_statement="Fix it.\r\n")
    write(tmp_path / "repo/tasks/acme__m-1", task_folder(instance))
    write(tmp_path / "repo", {"sweb.yaml": "datasets: [m]"})
    assert completed(tmp_path / "repo" / given) == completed(saved(tmp_path, instance))


def test_a_task_folder_with_no_patches_is_read_with_a_warning(tmp_path):
    files = {"task.yaml": "repo: acme/m", "tests.json": task_folder(of_swebench_5())["tests.json"]}
    case = completed(write(tmp_path / "acme__m-1", files))
    assert (case.must_pass, "no test patch" in case.warnings[0]) == ((X,), True)


def test_a_bad_task_folder_costs_only_its_own_cases(tmp_path):
    files = task_folder(of_swebench_5())
    write(tmp_path / "tasks/acme__m-1", files)
    write(tmp_path / "tasks/acme__m-2", files | {"tests.json": "[]"})
    link = write(tmp_path / "tasks/acme__m-3", files) / "gold.patch"
    link.unlink()
    link.symlink_to("../acme__m-1/gold.patch")
    good, listed, linked = (completed(tmp_path, f"acme__m-{number}") for number in (1, 2, 3))
    assert good.must_pass == (X,)
    assert "tests.json" in listed.excluded and "leads outside" in linked.excluded


@pytest.mark.skipif(not REAL_ROWS.is_file(), reason=f"there is no {REAL_ROWS}")
def test_real_rows_get_their_repositorys_runner_and_all_their_tests():
    overrides = Overrides(task=[str(REAL_ROWS)])
    for real in map(json.loads, REAL_ROWS.read_text().splitlines()):
        check = overrides.apply(parse(shell_case(id=real["instance_id"]))).check
        failing, passing = (json.loads(real[name]) for name in ("FAIL_TO_PASS", "PASS_TO_PASS"))
        owner = real["repo"].partition("/")[0]
        assert check.runner == (owner if owner in ("django", "sympy") else "pytest")
        assert (check.must_pass, check.may_skip) == ((*failing, *passing), (*passing,))
        assert check.patch == real["test_patch"]
