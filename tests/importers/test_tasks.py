import json

import pytest

from spanmend.environments.shell.runner_output import read_runner
from spanmend.errors import InputError
from spanmend.importers.overrides import Overrides
from tests.helpers import cli, parse, repair, replay, shell_case

RUNNER = """\
for name in $(grep -o 'test_[a-z]*' "${@: -1}"); do
    (. ./code.sh; . "${@: -1}"; $name) && echo "$name ok" || echo "$name F"
done; exit 1
"""
START = {
    "code.sh": "add() { echo $(($1 - $2)); }\n",
    "tests.py": "test_old() { add 0 0; }\n",
    "bin/python": f"#!/bin/bash\n{RUNNER}",
}


def diff(name, removed, added):
    counts = f"@@ -1,{len(removed)} +1,{len(added)} @@"
    lines = [*(f"-{line}" for line in removed), *(f"+{line}" for line in added)]
    return "\n".join(
        [f"diff --git a/{name} b/{name}", f"--- a/{name}", f"+++ b/{name}", counts, *lines, ""]
    )


FIXED = "add() { echo $(($1 + $2)); }"
TESTS = [START["tests.py"].strip(), "test_new() { [ $(add 1 2) = 3 ]; }"]
INSTANCE = {
    "instance_id": "sympy__sympy-1",
    "patch": diff("code.sh", [START["code.sh"].strip()], [FIXED]),
    "test_patch": diff("tests.py", TESTS[:1], TESTS),
    "FAIL_TO_PASS": '["test_new"]',
    "PASS_TO_PASS": ["test_old"],
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755 if name.startswith("bin/") else 0o644)
    return str(folder)


@pytest.fixture
def swebench(tmp_path):
    (tmp_path / "task.json").write_text(json.dumps(INSTANCE))
    return {"task": str(tmp_path / "task.json"), "files": write(tmp_path / "start", START)}


def agent(*steps):
    return shell_case(*steps, env={"PATH": "/testbed/bin:/usr/bin"})


def test_an_instance_repairs_though_its_patch_conflicts_with_the_agents_edits(tmp_path, swebench):
    result = repair(
        tmp_path, agent("sed -i 's/ - / * /' code.sh", "echo broken > tests.py"), **swebench
    )
    assert result.replay.check_reason.endswith("passed: test_new")
    assert (result.repair.tied_starts, result.repair.length) == ((1, 2, 3), 0)
    assert [(each.path, each.new) for each in result.repair.replacement] == [
        ("code.sh", f"{FIXED}\n")
    ]


def test_the_agents_own_tests_do_not_count(tmp_path, swebench):
    forged = "echo 'test_old() { :; }; test_new() { :; }' > tests.py"
    assert replay(tmp_path, agent(forged), **swebench).replay.check_passed is False


def test_a_patch_that_does_not_fit_the_start_state_is_an_error(tmp_path, swebench):
    (tmp_path / "start/code.sh").write_text("other\n")
    result = repair(tmp_path, agent("ls"), **swebench)
    assert (result.ended, "reference's patch" in result.reason) == ("error", True)


def test_names_from_the_runs_inside_pytests_own_tests_do_not_fail_the_check(tmp_path, swebench):
    names = {"FAIL_TO_PASS": ["tests.py::a"], "PASS_TO_PASS": ["[", "[100%]", "inner.py::b"]}
    instance = {**INSTANCE, **names, "instance_id": "pytest-dev__pytest-1"}
    (tmp_path / "task.json").write_text(json.dumps(instance))
    runner = '#!/bin/bash\nls "${@:6}" && printf "PASSED %s\\n" inner.py::b "$6::a"'
    write(tmp_path / "start", {"bin/python": runner})
    assert replay(tmp_path, agent("ls"), **swebench).replay.check_passed


def test_a_reference_patch_may_rename_remove_link_and_change_modes(tmp_path):
    patch = (
        "diff --git a/a b/d/é b\nsimilarity index 100%\nrename from a\nrename to d/é b\n"
        "diff --git a/x b/x\nold mode 100644\nnew mode 100755\n"
        "diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+x\n"
        "\\ No newline at end of file\n"
    )
    check = 'test ! -e a -a -x x -a -L l -a "$(cat d/é\\ b)" = 1'
    case = shell_case(setup=["echo 1 > a; printf '\\0\\377' > x"], check=check)
    assert len(repair(tmp_path, {**case, "reference_patch": patch}).repair.replacement) == 4


@pytest.mark.parametrize(
    "id, task_id, found",
    [
        ("x", "log", "log"),
        ("regex-log__A1b2", None, "regex-log"),
        ("claude-regex-log", None, "regex-log"),
        ("regex-log", "log", "log"),
        ("log-rotate", None, None),
        ("catalog", None, None),
        ("x", "bench/regex-log", "regex-log"),
        ("x", "fix-log", None),
        ("x", "log.hard", None),
    ],
)
def test_a_case_gets_the_task_that_it_names(tmp_path, id, task_id, found):
    for name in ("log", "regex-log"):
        write(tmp_path / name, {"tests/test.sh": "", "instruction.md": name})
    case = Overrides(task=[str(tmp_path)]).apply(parse({**shell_case(id=id), "task_id": task_id}))
    assert (case.task, bool(case.warnings)) == (found, not (found and task_id))


def test_the_only_task_is_not_given_to_a_run_of_another(swebench):
    other = parse({**shell_case(), "task_id": "sympy__sympy-12"})
    assert Overrides(task=[swebench["task"]]).apply(other).check is None


@pytest.mark.parametrize(
    "content, words",
    [("{", "not valid JSON"), ("[]", "holds no SWE-bench"), ('{"patch": ""}', "instance_id")],
)
def test_a_bad_task_file_is_named(tmp_path, content, words):
    (tmp_path / "task.json").write_text(content)
    with pytest.raises(InputError, match=f"task.json.*{words}"):
        Overrides(task=[str(tmp_path / "task.json")])


def test_import_takes_the_same_flags(tmp_path, swebench):
    (tmp_path / "log.sh").write_text("ls\n")
    flags = ["--task", swebench["task"], "--image", "a:b", "--workdir", "/w", "--verify", "true"]
    case = json.loads(cli("import", tmp_path / "log.sh", *flags).stdout)
    assert (case["environment"]["image"], case["environment"]["workdir"]) == ("a:b", "/w")
    assert (case["check"]["command"], case["check"]["must_pass"]) == ("true", [])
    assert case["reference_patch"] == INSTANCE["patch"]


@pytest.mark.parametrize(
    "runner, output, passed",
    [
        (
            "pytest",
            "\x1b[32mPASSED\x1b[0m t.py::a\nXFAIL t.py::b - why\nPASSED t.py::c[x y]\n"
            "FAILED t.py::c[x z] - no\nt.py::d PASSED [ 50%]\nERROR t.py::d\nSKIPPED t.py::e",
            {"t.py::a", "t.py::b", "t.py::c[x y]"},
        ),
        (
            "django",
            "test_a (m.T) ... ok\ntest_b (m.T)\nSays what it does. ... ok\ntest_c (m.T) ... noise\n"
            "ok\ntest_d (m.T) ... FAIL\nok\ntest_e (m.T) ... test_f (m.T) ... ok\n"
            "test_g (m.T) ... skipped 'x'",
            {"test_a (m.T)", "Says what it does.", "test_c (m.T)", "test_f (m.T)"}
            | {"test_e (m.T) ... test_f (m.T)"},
        ),
        (
            "django",
            "test_a (m.T)\nSubtests fail. ... test_b (m.T)\nPrints. ... noise\nok\n"
            "test_c (m.T)\nHas ... dots. ... ok\ntest_d (m.T)\nPrints ok. ... ok\nFAIL\n"
            "FAIL: test_d (m.T)\nPrints ok.\n-----",
            {"Prints.", "Has ... dots."},
        ),
        (
            "django",
            "test_a (m.T.test_a)\nSubtests fail. ... \n  test_a (m.T.test_a) [1]\n"
            "Subtests fail. ... FAIL\ntest_b (m.T.test_b)\nPrints. ... noise\nok",
            {"Prints."},
        ),
        ("sympy", "test_a ok\ntest_b F\ntest_c f\ntest_d ok    [FAIL]", {"test_a", "test_d"}),
    ],
)
def test_passed_tests_are_read_from_a_runners_output(runner, output, passed):
    report = read_runner(runner, output)
    names = report.results.keys() | report.aliases.keys()
    assert names - {*report.not_passed(names)} == passed
