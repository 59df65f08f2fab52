"""`doctor`, `--json`, completion, and what a command may import."""

import json

import pytest

from spanmend.settings.flows import RepairSettings
from tests.helpers import cli, run, shell_case, write_cases
from tests.models.scripted import Answer, serving

CASE = shell_case("touch f", "rm f", check="test -e f")


def states(*flags, **options):
    ran = cli("doctor", "--json", *flags, **options)
    return ran.returncode, {each["part"]: each for each in json.loads(ran.stdout)}


@pytest.mark.slow
def test_doctor_tries_each_part_and_says_what_mends_it():
    with serving(Hello=[Answer("Hi"), Answer("no", status=401)]) as model:
        flags = "--model", "scripted", "--base-url", model.url
        status, found = states(*flags)
        assert (status, found["model"]["state"], found["bubblewrap"]["state"]) == (
            0,
            "works",
            "works",
        )
        assert "--python" in found["appworld"]["detail"]
        status, found = states(*flags, env={"PATH": "", "DOCKER_HOST": "unix:///nonexistent/sock"})
    assert status == 1
    assert {found[part]["state"] for part in ("model", "bubblewrap", "docker")} == {"broken"}
    assert "apt-get install bubblewrap" in found["bubblewrap"]["detail"]
    assert states("--python", "/nowhere")[1]["--python"]["state"] == "broken"


@pytest.mark.slow
def test_json_is_all_that_is_printed(tmp_path):
    def printed(*arguments):
        return json.loads(cli(*arguments, "--json").stdout)

    cases = write_cases(tmp_path, CASE)
    assert list(printed("repair", cases, "--dry-run")) == ["case"]
    made = printed("repair", cases, "--no-prefect", "--out", tmp_path / "run")
    assert made["tables"]["endings"] == [{"ended": "repaired", "cases": 1}]
    assert printed("show", made["run"], "case")["repair"]["start"] == 2
    assert printed("verify", made["run"])["ok"] is True
    assert printed("sql", made["run"], "SELECT 1 AS one") == [{"one": 1}]


@pytest.mark.parametrize(
    "typed, offered",
    [
        ("spanmend rep", "repair"),
        ("spanmend repair --max-sp", "--max-span-length"),
        ("spanmend repair --suffix re", "regenerate"),
    ],
)
def test_the_shell_completes_commands_and_their_flags(typed, offered):
    asked = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert offered in cli(env={"_SPANMEND_COMPLETE": "complete_bash", **asked}).stdout.split()


@pytest.mark.slow
def test_reading_commands_never_import_prefect_and_help_imports_no_pydantic(tmp_path):
    made = run(RepairSettings, tmp_path, CASE).path

    def imported(*arguments):
        ran = cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert ran.returncode == 0
        return {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}

    assert imported("--help").isdisjoint({"prefect", "pydantic", "duckdb"})
    for command in (["verify"], ["sql", "FROM rates"], ["show", "case"], ["import"]):
        assert imported(command[0], made, *command[1:]) & {"prefect", "pydantic"} == {"pydantic"}


@pytest.mark.parametrize("command", ["replay", "explain", "repair", "fix", "run"])
def test_the_first_screen_of_help_is_enough_for_a_first_run(monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli(command, "--help").stdout.splitlines()
    flags = {line.split()[0] for line in lines[:24] if line.startswith("  --")}
    assert {"--verify", "--files", "--image", "--model", "--out", "--no-prefect"} <= flags
    assert {"Common options:", "Sandbox:", "Model:", "Output:"} <= {*lines}
