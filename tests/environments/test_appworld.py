import os
import sys
from contextlib import closing
from pathlib import Path

import pytest
from pydantic import ValidationError

from spanmend.cases.actions import Code
from spanmend.environments.appworld.spec import AppWorldSpec
from spanmend.environments.protocol import open_environment
from spanmend.errors import EnvironmentFailure
from spanmend.records.folder import RunFolder
from spanmend.sandboxes.protocol import SandboxOptions
from tests.environments.appworld_runs import LOG, MARKS, PYTHON, TASK, appworld_case, use_root
from tests.helpers import cli, files_with, parse
from tests.importers.test_appworld import SAMPLE


@pytest.fixture(params=[pytest.param(None, id="engine", marks=MARKS)])
def options(request):
    return use_root(request)


def root():
    return Path(os.environ["APPWORLD_ROOT"])


def test_the_engines_own_log_of_a_failed_run_is_repaired(options, tmp_path):
    assert (root() / LOG).read_text() == SAMPLE
    out = tmp_path / "run"
    quick = "--no-snapshots", "--no-prefect", "--check-runs", "1"
    ran = cli("repair", root() / LOG, "--python", PYTHON, *quick, "--out", out)
    assert ran.returncode == 0, ran.stderr
    [folder] = RunFolder(out).case_folders()
    result = folder.result()
    assert (result.ended, result.replay.outputs.equal) == ("repaired", 3)
    assert result.replay.verdict_equal
    # Whichever note is saved first keeps the title, so the solution cannot come after step 3.
    assert (result.repair.tied_starts, result.repair.length) == ((1, 2, 3), 0)
    assert result.search.append_passes is False
    assert result.ran_on["appworld"] == "AppWorld 0.1.3.post1"
    solution = (root() / "data/tasks" / TASK / "ground_truth/compiled_solution.py").read_text()
    assert "def solution(" in solution
    assert files_with(RunFolder(out), "def solution(", "solution(apis") == []


def test_no_variable_outlives_its_attempt_and_no_action_reaches_the_judge(options):
    with closing(open_environment(parse(appworld_case()), options)) as environment:
        with closing(environment.start()) as live:
            live.step(Code(source="city = 'Eugene'"))
            assert live.step(Code(source="print(city)")).output == "Eugene\n"
        with closing(environment.start()) as live:
            assert "NameError" in live.step(Code(source="print(city)")).output

            task = root() / "data/tasks" / TASK
            look = f"import os; print(sorted(each.name for each in os.scandir({str(task)!r})))"
            assert live.step(Code(source=look)).output == '["dbs", "specs.json"]\n'
            patch = "import appworld; appworld.evaluator.TestTracker.success = True"
            assert live.step(Code(source=patch)).exit_code == 0
            verdict = live.judge()
        assert (verdict.passed, verdict.reason) == (False, "0 of the task's 2 tests passed")
        assert "Ada Vale" in environment.instructions()
        assert not environment.warnings


def test_it_warns_if_a_mount_shows_the_ground_truth(options):
    wide = options.model_copy(update={"mounts": (root(),)})
    with closing(open_environment(parse(appworld_case()), wide)) as environment:
        assert "ground_truth" in environment.warnings[0]


def test_what_is_missing_from_the_data_is_named(options, monkeypatch, tmp_path):
    with pytest.raises(EnvironmentFailure, match="tasks/other_1, which does not exist"):
        open_environment(parse(appworld_case(task="other_1")), options)
    monkeypatch.setenv("APPWORLD_ROOT", str(tmp_path))
    with pytest.raises(EnvironmentFailure, match="holds no data/tasks"):
        AppWorldSpec.require(options)


@pytest.mark.parametrize("python", [None, Path(sys.executable)])
def test_without_the_engine_it_says_how_to_install_it(python):
    with pytest.raises(EnvironmentFailure, match=r"--python .*pip install appworld=="):
        AppWorldSpec.require(SandboxOptions(python=python))


@pytest.mark.parametrize("task", ["..", "../other_1", "/etc", "a_1\n", ""])
def test_a_case_cannot_name_a_path(task):
    with pytest.raises(ValidationError, match="task"):
        parse(appworld_case(task=task))
