"""A model's pick is scored against explanations. Every answer here is scripted."""

import json
import shutil

import duckdb
import pytest

from spanmend.reports.tables import read_tables
from spanmend.settings.flows import ExplainSettings, RepairSettings, ReplaySettings
from spanmend.sql.database import open_database
from tests.helpers import cli, run, shell_case
from tests.learning.failures import saved_it_uncleaned
from tests.models.scripted import Answer, serving

HEADING = "pick against a complete explanation"


def picking(request):
    """Each task is the step to pick."""
    return Answer(f'{{"pick": {request["messages"][1]["content"][6]}}}')


def harmful(id, pick):
    return shell_case("ls", "touch bad", "ls", "ls", id=id, check="test ! -e bad") | {"task": pick}


@pytest.fixture(scope="module")
def picked(tmp_path_factory):
    missing = shell_case("ls", "ls", id="missing", check="test -e f", reference=["echo hidden >f"])
    cases = (
        *(harmful("right", "2"), harmful("wrong", "3"), harmful("unanswered", "9")),
        missing | {"task": "1"},
        shell_case("ls", "ls", id="passes", check="true"),
    )
    with serving() as model:
        model.decide = picking
        settings = {"pick": "always", "check_runs": 1, **model.settings()}
        return run(ExplainSettings, tmp_path_factory.mktemp("picked"), *cases, **settings), model


def test_picks_are_scored_against_the_blamed_steps_and_chance(picked):
    with open_database(picked[0]) as database:
        scored = database.rows("SELECT id, blamed_steps, is_right FROM explanation_picks")
        (accuracy,) = database.rows("FROM explanation_pick_accuracy")
    assert [[*row.values()] for row in scored] == [
        ["missing", [], None],
        ["right", [2], True],
        ["unanswered", [2], None],
        ["wrong", [2], False],
    ]
    assert accuracy == {
        "complete": True,
        "right_picks": 1,
        "answered": 2,
        "share": 0.5,
        "share_by_chance": 0.25,
        "unanswered": 1,
        "no_step_blamed": 1,
    }
    for report in ("report.md", "report.html"):
        assert HEADING in (picked[0].path / report).read_text()


def test_the_model_sees_no_check_reference_or_explanation(picked):
    assert len(questions := picked[1].questions) == 4
    for word in ("hidden", "test -e", "test !", "harmful", "regression"):
        assert word not in json.dumps(questions)


def test_a_replay_repeats_the_pick_with_no_model(picked, tmp_path):
    again = run(ReplaySettings, tmp_path, picked[0].path, case="right")
    result = again.case_folder("right").result()
    assert (result.answers["pick"].value, result.drift) == ("2", ())
    assert again.manifest().totals.requests == 0


def test_a_database_from_before_these_views_is_still_read(picked, tmp_path):
    old = type(picked[0])(shutil.copytree(picked[0].path, tmp_path / "old"))
    with duckdb.connect(old.database) as connection:
        connection.execute("DROP VIEW explanation_pick_accuracy; DROP VIEW explanation_picks")
    tables = read_tables(old)
    assert tables["explanation_kinds"] and tables["explanation_pick_accuracy"] == []


def test_a_pick_that_the_service_lost_is_asked_on_resume(tmp_path):
    cases = [saved_it_uncleaned("users", "plot"), saved_it_uncleaned("users", "count")]
    (tmp_path / "cases.jsonl").write_text("".join(json.dumps(each) + "\n" for each in cases))
    answers = iter([Answer('{"pick": 3}'), Answer(status=503), Answer('{"pick": 3}')])
    with serving() as model:
        model.decide = lambda request: next(answers)
        command = ("explain", "cases.jsonl", "--no-prefect", "--jobs", 1, "--out", "run")
        flags = ("--model", "scripted", "--base-url", model.url, "--request-retries", 0)
        for _ in range(2):
            done = cli(*command, *flags, "--pick", "always", cwd=tmp_path)
    assert (done.returncode, len(model.questions)) == (0, 3)
    assert HEADING in " ".join(done.stdout.split())
    query = "SELECT sum(right_picks) AS picks FROM explanation_pick_accuracy"
    assert cli("sql", tmp_path / "run", query).stdout.split()[-1] == "2"


def test_a_repair_scores_one_pick_both_ways(tmp_path):
    with serving() as model:
        model.decide = picking
        settings = {"proposer": "delete", "pick": "always", "check_runs": 1, **model.settings()}
        tables = read_tables(run(RepairSettings, tmp_path, harmful("a", "2"), **settings))
    shares = [tables[view][0]["share"] for view in ("pick_accuracy", "explanation_pick_accuracy")]
    assert (shares, len(model.questions)) == ([1, 1], 1)


@pytest.mark.parametrize(
    "flow, pick, words",
    [
        ("explain", "always", "no model is named"),
        ("explain", "auto", "'always' or 'never'"),
    ],
)
def test_a_pick_that_would_never_be_asked_for_is_refused(tmp_path, flow, pick, words):
    (tmp_path / "case.json").write_text(json.dumps(harmful("a", "2")))
    refused = cli(flow, "case.json", "--pick", pick, "--no-prefect", cwd=tmp_path)
    assert refused.returncode == 2 and words in refused.stderr
