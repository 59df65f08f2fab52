import json
import shutil
from pathlib import Path

import pytest

from spanmend.errors import InputError
from spanmend.flows.plain import study_plainly
from spanmend.records.folder import RunFolder
from spanmend.settings.flows import RepairSettings, ReplaySettings
from spanmend.sql.database import describe_content, open_database
from spanmend.studies.settings import AuditSettings, ControlledSettings
from tests.environments.tau2_runs import move_to, tau2_case
from tests.helpers import cli, run, shell_case
from tests.runs.batches import contents

SMALL = {"seeds": "7,3", "train_count": 3, "eval_count": 2, "max_steps": 8}


def study(out, kind=ControlledSettings, **settings):
    return RunFolder(Path(study_plainly(kind(out=str(out), **{"jobs": 1, **settings}))))


def rows(made, query):
    with open_database(made) as database:
        return [tuple(row.values()) for row in database.rows(query)]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return study(tmp_path_factory.mktemp("study") / "run", **SMALL)


def test_every_failure_is_kept_and_only_those_for_evaluation_are_measured(made):
    query = "SELECT seed, split, count(*), count(attempts) FROM failures GROUP BY ALL ORDER BY ALL"
    assert rows(made, query) == [
        (n, *part) for n in (3, 7) for part in (("eval", 2, 2), ("train", 3, 0))
    ]
    assert rows(made, "SELECT sum(numerator)::INT, any_value(denominator) FROM span_shares") == [
        (10, 10)
    ]
    assert rows(made, "SELECT share FROM unit_rates WHERE unit = 'full_restart'") == [(1.0,)]
    joined = "FROM units JOIN cases ON case_id = id"
    unlike = f"{joined} WHERE unit = 'mrs' AND replaced IS DISTINCT FROM length"
    assert rows(made, unlike) == []


def test_causes_stand_beside_mrs_on_the_same_failures(made):
    mrs = rows(made, "SELECT unit, numerator, denominator FROM unit_rates WHERE unit = 'mrs'")
    both = rows(made, "SELECT unit, numerator, denominator FROM cause_unit_rates")
    assert both == [*mrs, ("causes", 4, 4)]


@pytest.mark.parametrize("mode", [["--no-prefect"], pytest.param([], marks=pytest.mark.slow)])
def test_the_same_seeds_give_the_same_bytes_at_any_jobs(tmp_path, made, mode):
    flags = [
        "--seeds",
        "3,7",
        "--train-count",
        "3",
        "--eval-count",
        "2",
        "--max-steps",
        "8",
        "--jobs",
        "2",
    ]
    ran = cli("study", "controlled", *flags, *mode, "--out", tmp_path / "run")
    assert (ran.returncode, "full_restart" in ran.stdout.replace(" ", "_")) == (0, True), ran.stderr
    other = RunFolder(tmp_path / "run")
    assert [s.file.read_bytes() for s in other.shards()] == [
        s.file.read_bytes() for s in made.shards()
    ]
    assert describe_content(other.database) == describe_content(made.database)


def test_every_command_finds_a_case_in_a_shard(tmp_path, made):
    ((id, length),) = rows(made, "SELECT id, length FROM repairs LIMIT 1")
    assert f"{id}: repaired" in cli("show", made.path, id).stdout
    assert json.loads(cli("show", made.path, id, "--format", "case").stdout)["outcome"] == "passed"
    (folder,) = run(ReplaySettings, tmp_path, made.path, case=id).case_folders()
    assert folder.result().ended == "reproduced"
    again = run(RepairSettings, tmp_path, made.path, filter=id)
    assert again.case_folder(id).result().repair == made.cases_by_id()[id].result().repair
    assert again.case_folder(id).result().repair.length == length


def test_shards_are_sealed_and_a_damaged_one_is_made_again_once_it_is_removed(tmp_path, made):
    copy = RunFolder(shutil.copytree(made.path, tmp_path / "run"))
    assert cli("verify", copy.path, "--re-execute").returncode == 0
    damaged, kept = copy.shards()[:2]
    damaged.file.write_text(damaged.file.read_text().replace('"exit_code":0', '"exit_code":1', 1))
    ran = cli("verify", copy.path)
    assert (ran.returncode, "cases.jsonl: it has changed" in ran.stdout) == (1, True)
    before = contents(kept.path)
    with pytest.raises(InputError, match=r"cases\.jsonl: it has changed"):
        study(copy.path, **SMALL)
    damaged.file.unlink()
    study(copy.path, **SMALL)
    assert (damaged.file.read_bytes(), contents(kept.path)) == (
        made.shards()[0].file.read_bytes(),
        before,
    )
    with pytest.raises(InputError, match="eval_count was 2, and is 3"):
        study(copy.path, **{**SMALL, "eval_count": 3})


def test_an_audit_of_a_study_measures_its_training_failures_too(tmp_path, made):
    audit = study(tmp_path / "audit", AuditSettings, run=str(made.path))
    query = "FROM units WHERE case_id LIKE '%eval%'"
    assert rows(audit, query) == rows(made, query)
    assert rows(audit, "SELECT DISTINCT denominator FROM unit_rates") == [(10,)]
    assert rows(audit, "SELECT denominator FROM cause_unit_rates") == [(4,), (4,)]


@pytest.fixture(scope="module")
def shell_run(tmp_path_factory):
    apart = shell_case("touch a", "echo 1 >> f", "touch b", "ls", id="apart", check=CHECK)
    passing = shell_case("echo 1 >> f", id="passing", check=CHECK)
    folder = tmp_path_factory.mktemp("shell")
    return run(
        RepairSettings, folder, {**apart, "reference": ["echo 1 >> f"]}, passing, check_runs=1
    )


CHECK = 'test ! -e a -a ! -e b -a "$(cat f)" = 1'


def test_units_and_audits_run_on_a_shell_run(tmp_path, shell_run):
    audit = study(tmp_path / "audit", AuditSettings, run=str(shell_run.path))
    query = "SELECT unit, replaced, inserted, steps_executed FROM units WHERE unit <> 'random_span'"
    assert rows(audit, query) == [
        ("append_only", None, None, None),
        ("fixed_window", 4, 1, 1),
        ("full_restart", 4, 1, 1),
        ("last_step", None, None, None),
        ("mrs", 3, 1, 2),
        ("single_step", None, None, None),
        ("whole_suffix", 4, 1, 1),
        ("widened", 4, 1, 1),
    ]
    assert rows(audit, "SELECT change FROM neighbours WHERE NOT repairs") == [
        ("cut_first",),
        ("cut_last",),
        ("shift_right",),
    ]
    query = "SELECT case_id, shortest_length, greedy_length, separate_length FROM failures"
    assert rows(audit, query) == [("apart", 3, 3, 2), ("passing", None, None, None)]
    assert cli("verify", audit.path).returncode == 0


def test_what_a_budget_leaves_unsettled_is_counted_apart(tmp_path, shell_run):
    audit = study(tmp_path / "audit", AuditSettings, run=str(shell_run.path), max_attempts=3)
    query = "SELECT unit, numerator, denominator, left_out FROM unit_rates WHERE position IN (2, 6)"
    assert rows(audit, query) == [("mrs", 0, 0, 1), ("full_restart", 1, 1, 0)]
    assert rows(audit, "SELECT max(attempts) FROM failures") == [(3,)]


@pytest.mark.tau2
def test_units_run_on_a_tau2_run(tmp_path):
    case = tau2_case("retail", [move_to("Boston")], [move_to("Salem")])
    audit = study(
        tmp_path / "audit", AuditSettings, run=str(run(RepairSettings, tmp_path, case).path)
    )
    assert rows(audit, "SELECT replaced FROM units WHERE unit = 'mrs'") == [(0,)]


@pytest.mark.parametrize(
    "flags, words",
    [
        (["controlled", "--seeds", "3,3"], "each seed should be given once"),
        (["controlled", "--seeds", "3,x"], "seeds[2]"),
        (["controlled", "--run-name", "../x"], "run_name"),
        (["audit", "."], "not a run folder"),
    ],
)
def test_a_mistake_is_named(tmp_path, flags, words):
    ran = cli("study", *flags, "--no-prefect", cwd=tmp_path)
    assert (ran.returncode, words in ran.stderr, list(tmp_path.iterdir())) == (2, True, [])
