"""`spanmend run`, with a scripted model."""

import subprocess

import pytest

from spanmend.flows.plain import run_plainly
from spanmend.records.case_folder import RECORD
from spanmend.records.folder import RunFolder
from spanmend.records.verification import Verification
from spanmend.settings.flows import RepairSettings, RunSettings
from tests.helpers import cli, run
from tests.models.scripted import Answer, says, serving

pytestmark = pytest.mark.slow

DONE = Answer("DONE")
CHECK = "grep -qx new notes"


@pytest.fixture
def files(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "notes").write_text("old\n")
    (folder / "gone").write_text("x\n")
    return folder


def from_the_command_line(files, script, *flags, env=None):
    with serving(goal=script) as model:
        out = files.parent / "run"
        endpoint = ["--model", "scripted", "--base-url", model.url]
        ran = cli("run", "goal", "--files", files, "--out", out, *endpoint, *flags, env=env)
    assert ran.stderr == ""
    return ran.returncode, RunFolder(out), model


def work(files, script, **settings):
    with serving(goal=script) as model:
        out = files.parent / "run"
        run_plainly(
            RunSettings(goal="goal", files=str(files), out=str(out), **settings, **model.settings())
        )
    return RunFolder(out).case_folder("run")


def outcome_of(folder):
    events = Verification(None).check_record(folder.path / RECORD).events
    return next(event for event in events if event.type == "outcome.recorded").payload["result"]


@pytest.mark.xdist_group("prefect")
def test_a_backed_claim_is_grounded_and_comes_back_as_a_patch(files, prefect_server):
    edit = (
        "echo new > notes; rm gone; mkdir d; printf '\\0\\377' > d/b; printf 'caf\\351\\r\\n' > l"
    )
    script = [says("cat notes"), says(edit), DONE]
    status, made, model = from_the_command_line(
        files, script, "--verify", CHECK, env=prefect_server.env
    )
    folder = made.case_folder("run")
    assert (status, folder.result().ended) == (0, "succeeded")
    assert model.prompts("goal")[1] == "Exit code 0.\n```\nold\n```"
    verified = cli("verify", made.path, "--re-execute")
    assert (verified.returncode, "ground truth  grounded" in verified.stdout) == (0, True)
    assert {p.name: p.read_text() for p in files.iterdir()} == {"notes": "old\n", "gone": "x\n"}
    subprocess.run(["git", "apply", folder.patch_file], cwd=files, check=True, capture_output=True)
    changed = {p.name: p.read_bytes() for p in files.rglob("*") if p.is_file()}
    assert changed == {"notes": b"new\n", "b": b"\0\xff", "l": b"caf\xe9\r\n"}


def test_an_unbacked_claim_is_intact_but_not_grounded_and_can_be_repaired(files, tmp_path):
    script = [says("echo new > notes"), says("rm notes"), Answer("I have finished the task.")]
    status, made, _ = from_the_command_line(files, script, "--verify", CHECK, "--no-prefect")
    assert (status, made.case_folder("run").result().ended) == (1, "failed")
    events = Verification(None).check_record(made.case_folder("run").path / RECORD).events
    assert {e.payload["exit_code"] for e in events if e.type == "check.recorded"} == {2}
    verified = cli("verify", made.path)
    assert verified.returncode == 1
    assert ("integrity     intact" in verified.stdout, "not grounded" in verified.stdout) == (
        True,
        True,
    )
    for source in (made.path, made.case_folder("run").path, made.case_folder("run").case_file):
        found = (
            run(RepairSettings, tmp_path, source, strict=True).case_folder("run").result().repair
        )
        assert (found.start, found.length, found.certificate) == (2, 1, "exact")


def test_with_no_check_no_success_is_claimed(files):
    status, made, _ = from_the_command_line(files, [says("ls"), DONE], "--no-prefect")
    assert (status, made.case_folder("run").result().ended) == (0, "unverified")
    verified = cli("verify", made.path)
    assert (verified.returncode, "not asserted" in verified.stdout) == (0, True)


@pytest.mark.parametrize(
    "last, settings, ended, steps, stopped",
    [
        (Answer("GIVE UP"), {}, "succeeded", 1, "it gave up"),
        (Answer("It is not DONE"), {}, "succeeded", 1, "3 replies in a row were unusable"),
        (
            Answer("Part one is done. Next, b."),
            {},
            "succeeded",
            1,
            "3 replies in a row were unusable",
        ),
        (Answer("ls"), {}, "succeeded", 1, "3 replies in a row were unusable"),
        (says("rm notes"), {"max_steps": 2}, "failed", 2, "it reached 2 steps"),
        (
            says("ls"),
            {"max_tokens": 200},
            "succeeded",
            2,
            "it reached the case's cap of 200 tokens",
        ),
    ],
)
def test_the_check_runs_however_the_agent_stops_but_only_a_claim_is_a_success(
    files, last, settings, ended, steps, stopped
):
    folder = work(files, [says("echo new > notes"), last], verify=CHECK, **settings)
    result = folder.result()
    assert (result.ended, len(folder.case().steps), result.agent.stopped) == (ended, steps, stopped)
    assert outcome_of(folder) == ended


@pytest.mark.parametrize(
    "reply",
    [
        "Done. It did not exist before.",
        "Task complete!",
        "It works.\n\n**DONE**",
        "DONE\nUndo:\n```\nrm notes\n```",
    ],
)
def test_a_plain_claim_ends_the_work(files, reply):
    folder = work(files, [says("echo new > notes"), Answer(reply)], verify=CHECK)
    assert (folder.result().ended, outcome_of(folder)) == ("succeeded", "success")


def test_a_dummy_key_or_a_password_changes_neither_the_work_nor_the_patch(files, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    (files / "notes").write_text("pg://postgres:postgres@localhost\n")
    script = [
        says("cat notes"),
        says("echo anything postgres >> notes; git init -q lib; touch lib/a"),
        DONE,
    ]
    folder = work(files, script)
    assert (folder.result().warnings, folder.case().re_executable) == ((), True)
    subprocess.run(["git", "apply", folder.patch_file], cwd=files, check=True)
    assert (files / "notes").read_text().endswith("localhost\nanything postgres\n")
    assert (files / "lib/a").exists()


def test_a_history_that_outgrows_the_model_is_still_checked(files):
    folder = work(files, [says("echo new > notes"), Answer("too long", status=400)], verify=CHECK)
    assert (folder.result().ended, outcome_of(folder)) == ("succeeded", "succeeded")


def test_an_agent_that_edits_the_test_has_failed(files):
    folder = work(files, [says("echo true > gone"), DONE], verify="sh gone", protect="gone")
    assert (folder.result().ended, folder.result().reason) == ("failed", "tampering with gone")


def test_the_steps_are_kept_if_the_service_fails_midway(files):
    folder = work(files, [says("ls"), Answer(status=503)], verify=CHECK, request_retries=0)
    assert folder.patch_file.exists()
    assert (folder.result().ended, len(folder.case().steps), outcome_of(folder)) == (
        "error",
        1,
        "error",
    )
