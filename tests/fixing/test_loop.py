"""The fix loop from the command line, against a scripted model, with and without Prefect."""

import json
import socket
from types import SimpleNamespace

import pytest

from spanmend.records.folder import RunFolder
from spanmend.sql.database import open_database
from tests.helpers import cli, eventually, shell_case, write_cases
from tests.models.scripted import Answer, says, serving

pytestmark = pytest.mark.xdist_group("prefect")
WITH_PREFECT = pytest.param("prefect", marks=pytest.mark.slow)
KEY = "sk-canary-0123456789"
FAILING = {
    "action": "cat config",
    "exit_code": 1,
    "output": "cat: config: No such file or directory\n",
}
BUSY = Answer(f"slow down, {KEY}", status=429, headers={"Retry-After": "0"})
SCRIPTS = {
    "at-once": [says("cat config.ini")],
    "at-third": [says("echo out-1; echo err-1 >&2; exit 7"), says("false"), says("cat config.ini")],
    "exhausted": [says("false")],
    "too-long": [
        says("true; true; true && true || true & true"),
        says("cat <<E\n" + "x;\n" * 9 + "E"),
    ],
    "unusable": [Answer("No idea."), says("cat config.ini", finish_reason="length"), says("true")],
    "storm": [BUSY] * 5 + [Answer("oops", status=503, headers={"Retry-After": "0"}), says("true")],
    "down": [BUSY],
    "isolated": [
        says("rm config.ini; touch left; false"),
        says("env; cat config.ini && ! ls left"),
    ],
    "true-is-no-repair": [says("true")],
    "flip-then-repair": [says("true"), says("cp config.ini config")],
}
CHECKED = ("true-is-no-repair", "flip-then-repair")
SAVE_BLOCK = """
import sys
from spanmend.blocks.model_endpoint import ModelEndpoint
ModelEndpoint(model="scripted", base_url=sys.argv[1], api_key=sys.argv[2]).save("scripted")
"""


def case(id):
    check = "echo check-said-this; test -e config -a -e later" if id in CHECKED else None
    steps = "echo a=1 > config.ini", FAILING, "touch later"
    return {**shell_case(*steps, id=id, check=check), "task": id}


@pytest.fixture(scope="module", params=[WITH_PREFECT, "plain"])
def mode(request):
    server = request.getfixturevalue("prefect_server") if request.param == "prefect" else None

    def fix(folder, *arguments, ids=SCRIPTS):
        cases = write_cases(folder, *map(case, ids))
        env = {**(server.env if server else {}), "MY_KEY": KEY}
        flags = [] if server else ["--no-prefect"]
        return cli(
            "fix", cases, "--fix", "loop", "--out", folder / "run", *flags, *arguments, env=env
        )

    return SimpleNamespace(server=server, fix=fix)


@pytest.fixture(scope="module")
def batch(mode, tmp_path_factory):
    """With Prefect the key comes from a block, and without from a variable."""
    folder = tmp_path_factory.mktemp("fix")
    with serving(**SCRIPTS) as model:
        flags = ["--model", "scripted", "--base-url", model.url, "--api-key-env", "MY_KEY"]
        if mode.server:
            mode.server.python(SAVE_BLOCK, model.url, KEY)
            flags = ["--model-block", "scripted"]
        ran = mode.fix(folder, *flags, "--input-price", "1", "--output-price", "5")
    assert (ran.returncode, ran.stderr) == (3, "")
    return SimpleNamespace(model=model, run=RunFolder(folder / "run"), ran=ran)


def rows(batch, query):
    with open_database(batch.run) as database:
        return [tuple(row.values()) for row in database.rows(query)]


@pytest.mark.parametrize(
    "id, ended, flipped_at, trail, requests",
    [
        ("at-once", "flipped", 1, ["flipped"], 1),
        ("at-third", "flipped", 3, ["failed", "failed", "flipped"], 3),
        ("exhausted", "not_repaired", None, ["failed", "unusable", "unusable"], 7),
        ("too-long", "flipped", 2, ["unusable", "flipped"], 2),
        ("unusable", "flipped", 3, ["unusable", "unusable", "flipped"], 3),
        ("storm", "flipped", 1, ["flipped"], 7),
        ("down", "error", None, [], 8),
        ("isolated", "flipped", 2, ["failed", "flipped"], 2),
        ("true-is-no-repair", "not_repaired", 1, ["flipped", "unusable", "unusable"], 7),
        ("flip-then-repair", "repaired", 1, ["flipped", "repaired"], 2),
    ],
)
def test_how_each_case_ends(batch, id, ended, flipped_at, trail, requests):
    folder = batch.run.case_folder(id)
    result = folder.result()
    assert (result.ended, result.flipped_at_attempt) == (ended, flipped_at)
    assert (result.repair is not None) == (ended == "repaired")
    assert [tried.ended for tried in folder.trail.read()] == trail
    stored = [json.loads(line)["request"] for line in folder.requests_file.read_text().splitlines()]
    assert len(stored) == requests
    assert [each["messages"] for each in stored] == [
        each["messages"] for each in batch.model.requests[id]
    ]


def test_later_prompts_carry_what_really_happened(batch):
    first, _, third = batch.model.prompts("at-third")
    assert "out-1" not in first
    assert "Exit code 7.\nstdout:\n```\nout-1\n```\nstderr:\n```\nerr-1\n```" in third
    assert "```bash\nfalse\n```\nExit code 1." in third
    assert "has 6 commands, and at most 5" in batch.model.prompts("too-long")[1]
    assert "no fenced code block" in batch.model.prompts("unusable")[2]
    assert "cut off" in batch.model.prompts("unusable")[2]


def test_the_model_learns_that_the_check_failed_but_not_what_it_said(batch):
    second = batch.model.prompts("flip-then-repair")[1]
    assert ("check failed" in second, "check-said-this" in second) == (True, False)
    shown = batch.run.case_folder("flip-then-repair").result().shown
    assert dict(shown) == {
        "suffix": True,
        "feedback": True,
        "check_output": False,
        "reference": False,
        "evidence": False,
    }


def test_the_key_reaches_the_endpoint_and_nothing_else(batch, mode):
    assert batch.model.keys == {f"Bearer {KEY}"}
    files = [path for path in batch.run.path.rglob("*") if path.is_file()]
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []
    assert KEY not in batch.ran.stdout
    for kind in ("flow_runs", "task_runs", "logs") if mode.server else ():
        assert KEY not in str(eventually(lambda kind=kind: mode.server.listed(kind)))


def test_each_rate_has_both_denominators_and_its_errors(batch):
    assert rows(batch, "SELECT rate, numerator, evaluated, eligible, errors FROM fix_rates") == [
        ("replayability", 10, 10, 10, 1),
        ("strict replayability", 10, 10, 10, 1),
        ("flip rate", 8, 9, 10, 1),
        ("flip rate on real failures", 8, 9, 10, 1),
        ("flip rate at attempt 1", 4, 7, 10, 1),
        ("repair rate", 1, 2, 2, 0),
    ]
    assert rows(batch, "SELECT attempt, flips FROM flips_by_attempt") == [(1, 4), (2, 2), (3, 2)]
    use = "SELECT requests, failed, input_tokens, output_tokens, round(cost, 9) FROM model_use"
    assert rows(batch, use) == [(42, 14, 2800, 560, 0.0056)]
    for report in ("report.md", "report.html"):
        text = (batch.run.path / report).read_text()
        assert "flip rate on real failures" in text
        assert "cases/at-third/attempts/3.json" in text


@pytest.mark.parametrize("mode", [WITH_PREFECT], indirect=True)
def test_in_prefect_each_attempt_and_request_is_a_run_of_its_task(batch, mode):
    runs = mode.server.listed("flow_runs")
    ids = [r["id"] for r in runs if r["parameters"]["settings"].get("out") == str(batch.run.path)]

    def run_counts(name):
        query = {"task_runs": {"name": {"like_": name}}, "flow_runs": {"id": {"any_": ids}}}
        listed = mode.server.listed("task_runs", **query)
        return sorted(r["run_count"] for r in listed if r["state_type"] in ("COMPLETED", "FAILED"))

    eventually(lambda: run_counts("attempt_fix") == [1, 1, 1, 2, 2, 2, 3, 3, 3, 3])
    eventually(lambda: sum(run_counts("ask_model")) == 42)
    eventually(lambda: mode.server.listed("logs", logs={"text": {"query": '"exited 7"'}}))


@pytest.mark.slow
def test_a_dead_endpoint_is_an_error_that_uses_no_attempt(mode, tmp_path):
    with socket.socket() as ours:  # bound and not listening, so the port is refused and stays ours
        ours.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{ours.getsockname()[1]}/v1"
        ran = mode.fix(
            tmp_path, "--model", "m", "--base-url", url, "--request-retries", "1", ids=["a"]
        )
    folder = RunFolder(tmp_path / "run").case_folder("a")
    assert (ran.returncode, folder.result().ended, folder.trail.read()) == (3, "error", [])
    assert f"failed 2 times: no answer from {url}" in folder.result().reason


@pytest.mark.slow
def test_a_wrong_key_stops_the_run_at_once(mode, tmp_path):
    ids = [f"c{number}" for number in range(8)]
    refusal = [Answer(f"Incorrect API key: {KEY}", status=401)]
    with serving(**dict.fromkeys(ids, refusal)) as model:
        flags = ["--model", "m", "--base-url", model.url, "--api-key-env", "MY_KEY", "--jobs", "2"]
        ran = mode.fix(tmp_path, *flags, ids=ids)
    assert (ran.returncode, ran.stderr.startswith("error: the API key was refused")) == (2, True)
    assert (KEY in ran.stderr, "Traceback" in ran.stderr) == (False, False)
    assert len(model.requests) <= 2
    assert RunFolder(tmp_path / "run").manifest().totals.ended == {"error": 8}
