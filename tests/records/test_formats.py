"""tests/data/format-1.tar.gz is a run as users stored it. It must never be made anew or edited."""

import json
import runpy
import shutil

import duckdb
import jsonschema
import pytest

from spanmend.records.folder import RunFolder
from spanmend.settings.flows import ReplaySettings
from tests.helpers import DATA, ROOT, cli, run, shell_case

SCHEMAS = dict(runpy.run_path(str(ROOT / "scripts/write_schemas.py"))["schemas"]())
ENDINGS = {
    "by-model": "repaired",
    "by-donor": "repaired",
    "passes": "already_passing",
    "cut": "error",
}


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(DATA / "format-1.tar.gz", tmp_path / "old")
    return RunFolder(tmp_path / "old")


def rows(*arguments):
    ran = cli("sql", *arguments, "--format", "json")
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def test_a_format_1_run_opens_reports_and_verifies(old):
    key = old.public_key_file.read_text().strip()
    assert cli("verify", old.path, "--public-key", key, "--re-execute").returncode == 0
    assert cli("report", old.path).returncode == 0
    assert cli("verify", old.path, "--public-key", key).returncode == 0
    assert {row["id"]: row["ended"] for row in rows(old.path, "FROM cases")} == ENDINGS
    assert "model-labelled" in cli("show", old.path, "by-model").stdout


def test_a_format_1_run_repeats(tmp_path, old):
    results = [each.result() for each in run(ReplaySettings, tmp_path, old.path).case_folders()]
    assert {each.id: each.ended for each in results} == ENDINGS
    assert not any(each.drift for each in results)


def test_the_schemas_are_those_of_the_models():
    assert {
        path.name: path.read_text() for path in (ROOT / "docs/reference/schemas").iterdir()
    } == SCHEMAS


@pytest.mark.parametrize(
    "name, pattern",
    [
        ("run", "run.json"),
        ("donors", "inputs/*"),
        ("case", "cases/*/case.json"),
        ("result", "cases/*/result.json"),
        ("trace", "cases/*/trace.jsonl"),
        ("requests", "cases/*/requests.jsonl"),
        ("attempt", "cases/*/attempts/*.json"),
    ],
)
def test_each_file_has_its_format_and_fits_its_schema(old, name, pattern):
    validator = jsonschema.Draft202012Validator(json.loads(SCHEMAS[f"{name}.schema.json"]))
    texts = [path.read_text() for path in old.path.glob(pattern)]
    if pattern.endswith("l"):
        texts = "".join(texts).splitlines()
    values = [json.loads(text) for text in texts if text.startswith("{")]
    assert values
    for value in values:
        assert (value["format"], list(validator.iter_errors(value))) == (1, [])
        assert not validator.is_valid({**value, "format": 2})


def test_a_notebook_that_holds_the_database_blocks_nothing(tmp_path):
    made = run(ReplaySettings, tmp_path, shell_case("ls"))
    (more := tmp_path / "more.json").write_text(json.dumps(shell_case("ls", id="new")))
    with duckdb.connect(made.database) as notebook:
        notebook.execute("CREATE TEMPORARY TABLE notes AS SELECT 1")
        assert rows(made.path, "SELECT id FROM cases") == [{"id": "case"}]
        assert cli("replay", more, "--out", made.path, "--no-prefect").returncode == 0
        assert notebook.sql("SELECT count(*) FROM cases").fetchall() == [(1,)]
    assert len(rows(made.path, "FROM cases")) == 2
    assert cli("verify", made.path).returncode == 0


def test_several_runs_are_queried_and_reported_together(tmp_path, old):
    new = run(ReplaySettings, tmp_path, shell_case("ls"), out=str(tmp_path / "it's new"))
    query = "SELECT run, cases FROM funnel WHERE position = 2 ORDER BY run"
    assert rows(new.path, old.path, query) == [
        {"run": str(new.path), "cases": 1},
        {"run": str(old.path), "cases": 3},
    ]
    ran = cli("report", new.path, old.path)
    assert (ran.returncode, ran.stdout.count("report.html"), "reproduced" in ran.stdout) == (
        0,
        2,
        True,
    )
