import shutil

import pytest

from spanmend.errors import InputError
from spanmend.flows.plain import run_plainly
from spanmend.records.folder import RunFolder
from spanmend.runs.closing import close_run
from spanmend.runs.opening import open_run
from spanmend.settings.flows import RepairSettings, ReplaySettings
from spanmend.settings.vault import Vault
from tests.helpers import repair, replay, run, shell_case, write_cases

DIVERGENT = {"action": "true", "exit_code": 1}


@pytest.mark.parametrize(
    "case, settings, ended",
    [
        (shell_case(DIVERGENT), {}, "excluded"),
        (shell_case(DIVERGENT, check="true"), {}, "diverged"),
        (shell_case("ls", check="true"), {}, "already_passing"),
        (shell_case("ls", "pwd", check="false"), {"max_attempts": 1}, "out_of_budget"),
        (shell_case("ls", check="false"), {"max_attempts": 1}, "not_repaired"),
        (shell_case(check="test -e f", reference=["touch f"]), {}, "repaired"),
    ],
)
def test_each_case_has_one_ending(tmp_path, case, settings, ended):
    result = repair(tmp_path, case, **settings)
    assert result.ended == ended
    assert (result.repair is not None) == (ended == "repaired")


@pytest.mark.slow
def test_donors_are_passing_runs_of_the_same_task_and_start(tmp_path):
    def case(id, *steps, task="t", **fields):
        return {**shell_case(*steps, id=id, check="test -e f", **fields), "task": task}

    for name, content in (("a", "same"), ("b", "same"), ("c", "other")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(content)
    made = run(
        RepairSettings,
        tmp_path,
        case("needy", "ls", files="a", reference=["echo reference > f"]),
        case("a-other-task", "echo 1 > f", files="a", outcome="passed", task="u"),
        case("b-other-start", "echo 2 > f", files="c", outcome="passed"),
        case("c-fails", "echo 3 > f", "rm f", files="a"),
        case("d-passes-when-replayed", "pwd", "echo 4 > f", files="b"),
        proposer="delete,donor",
    )
    result = made.case_folder("needy").result()
    assert (*map(str, result.repair.replacement), result.repair.proposer) == ("echo 4 > f", "donor")
    assert result.search.space["donor"].endswith("of 1 passing run")
    assert not result.search.saw_reference


def test_a_run_folder_replays_elsewhere_with_its_inputs_gone(tmp_path):
    (tmp_path / "start").mkdir()
    (tmp_path / "start/f").write_text("hello")
    made = run(
        ReplaySettings, tmp_path, shell_case({"action": "cat f", "output": "hello"}, files="start")
    )
    shutil.rmtree(tmp_path / "start")
    assert replay(tmp_path, made.path.rename(tmp_path / "moved")).ended == "reproduced"


def test_the_definition_ignores_paths_and_jobs_but_not_settings(tmp_path):
    def definition(**settings):
        return (
            run(ReplaySettings, tmp_path, shell_case("ls"), **settings).manifest().definition_hash
        )

    assert definition() == definition(jobs=2) != definition(strict=True)


def test_a_repeated_case_counts_once_and_a_clashing_id_is_refused(tmp_path):
    manifest = run(ReplaySettings, tmp_path, *[shell_case("ls")] * 2, shell_case("pwd")).manifest()
    assert manifest.totals.cases == 1
    assert ["line 3: id: another case" in problem for problem in manifest.rejected] == [True]


def test_an_occupied_folder_is_left_alone(tmp_path):
    cases = write_cases(tmp_path, shell_case("ls"))
    with pytest.raises(InputError, match="not empty"):
        run_plainly(ReplaySettings(inputs=[str(cases)], out=str(tmp_path)))
    assert list(tmp_path.iterdir()) == [cases]


def test_a_case_whose_worker_died_ends_in_error(tmp_path):
    cases = write_cases(tmp_path, shell_case("ls"))
    with open_run(ReplaySettings(inputs=[str(cases)], out=str(tmp_path / "run")), Vault()) as batch:
        close_run(batch, Vault())
    assert RunFolder(tmp_path / "run").manifest().totals.ended == {"error": 1}
