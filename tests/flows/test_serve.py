"""`spanmend serve`, with its real server, scheduler and UI. The tests share one, which the last
of them stops."""

import json
import os
import signal
import socket

import httpx
import pytest

from spanmend.records.folder import RunFolder
from tests.flows.served import MARKUP, failing, logged_in, look_at_artifacts, serving, submit
from tests.helpers import cli, eventually, processes_with, write_cases

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    (inbox := (root := tmp_path_factory.mktemp("serve")) / "arriving").mkdir()
    write_cases(inbox, failing("overnight"))
    (inbox / "broken.json").write_text('{"steps": [')
    (root / "night.yaml").write_text("settle_seconds: 0")
    nightly = ("--inbox", "arriving", "--inbox-cron", "* * * * *", "--inbox-config", "night.yaml")
    with serving(root, *nightly, "--corpus-cron", "") as served:
        yield served


@pytest.fixture(scope="module")
def page(served):
    with logged_in(served) as page:
        yield page


def test_it_is_behind_a_kept_auth_string_and_has_the_blocks(served):
    assert httpx.post(f"{served.ui}/api/deployments/filter").status_code == 401
    assert served.auth_file.stat().st_mode & 0o777 == 0o600
    assert str(served.auth_file) in served.said() and served.auth not in served.said()
    ours = served.listed("block_types", block_types={"name": {"like_": "spanmend"}})
    assert len(ours) == 4
    assert served.api.get("/admin/settings").json()["server"]["analytics_enabled"] is False


@pytest.mark.browser
def test_a_run_from_the_form_completes_and_shows_its_artifacts(served, page, tmp_path):
    (served.lab / "one.json").write_text(json.dumps(failing("by-form")))
    page.goto(f"/v2/deployments/deployment/{served.deployments['repair']}/run")
    page.get_by_role("button", name="Add item").first.click()
    page.get_by_role("tabpanel").first.get_by_role("textbox").first.fill("one.json")
    page.screenshot(path=tmp_path / "form.png")
    page.get_by_role("spinbutton", name="Seed").fill("7")
    submit(page)

    (run,) = served.ended("repair")
    assert run["state_name"] == "Completed"
    (folder,) = map(RunFolder, served.lab.glob("runs/*-repair-*"))
    assert folder.case_folder("by-form").result().ended == "repaired"
    settings = folder.manifest().definition.settings
    assert (settings["seed"], settings["temperature"]) == (7, None)
    shown = served.artifacts(run)
    assert shown["progress"] == 100
    assert "| repaired | 1 |" in shown["summary"]
    assert str(folder.path / "report.html") in shown["report"]
    look_at_artifacts(page, run, "The full report.", tmp_path / "run-from-form.png")


def test_the_scheduler_starts_the_inbox_by_itself(served):
    run = served.ended("repair-inbox")[0]
    served.post(f"/deployments/{run['deployment_id']}/pause_deployment")  # to spare the others
    assert (run["auto_scheduled"], run["state_name"]) == (True, "CompletedWithErrors")
    assert run["state"]["message"] == "1 case: 1 repaired. 1 part of the input could not be read."
    (folder,) = map(RunFolder, served.lab.glob("runs/inbox/[0-9]*"))
    assert folder.case_folder("overnight").result().ended == "repaired"
    assert "broken.json" in served.artifacts(run)["inbox"]


@pytest.mark.browser
def test_the_ui_shows_the_scheduled_run(served, page, tmp_path):
    run = served.ended("repair-inbox")[0]
    look_at_artifacts(page, run, "repair-inbox-summary", tmp_path / "run-from-schedule.png")


@pytest.mark.browser
def test_the_corpus_shows_its_changes_as_text(served, page, tmp_path):
    for day, id in enumerate(("old", MARKUP), 1):
        write_cases(served.lab / "corpus", failing(id))
        served.start("replay-corpus", inputs=["corpus"], seed=None)
        run = served.ended("replay-corpus", day)[-1]
    assert served.artifacts(run)["changes"] == (
        max(served.lab.glob("runs/corpus/*/changes.md")).read_text()
    )
    (artifact, _) = served.listed(
        "artifacts", artifacts={"key": {"any_": ["replay-corpus-changes"]}}, sort="CREATED_DESC"
    )
    page.goto(f"/v2/artifacts/artifact/{artifact['id']}")
    page.get_by_role("cell", name=MARKUP, exact=True).wait_for()
    page.screenshot(path=tmp_path / "changes.png")
    page.goto("about:blank")


def test_a_taken_port_and_a_wrong_auth_string_are_named(served, tmp_path):
    port = served.ui.rpartition(":")[2]
    for flags, env, words in (
        (("--port", port), {}, f"cannot listen on port {port}"),
        ((), {"PREFECT_API_URL": f"{served.ui}/api"}, "set PREFECT_API_AUTH_STRING"),
    ):
        ran = cli("serve", "--folder", tmp_path / "lab", *flags, env=env)
        assert (ran.returncode, words in ran.stderr, "Traceback" in ran.stderr) == (2, True, False)
    assert not (tmp_path / "lab").exists()


def test_a_configured_server_that_is_down_is_named(tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{ours.getsockname()[1]}/api"
        ran = cli("serve", "--folder", tmp_path, env={"PREFECT_API_URL": url})
    assert (ran.returncode, url in ran.stderr, "Traceback" in ran.stderr) == (2, True, False)


def test_no_process_outlives_ctrl_c_or_kill(served):
    served.get_busy()
    os.killpg(served.process.pid, signal.SIGINT)  # as a terminal does
    assert served.process.wait(120) == 0
    eventually(lambda: not processes_with(served.marker), 30)
    assert "Traceback" not in served.said()

    for trace in served.lab.glob("runs/*-replay-*/cases/case/trace.jsonl"):
        trace.unlink()
    with serving(served.root, "--inbox-cron", "") as again:
        assert again.auth == served.auth
        (interrupted,) = again.listed("flow_runs", flows={"name": {"any_": ["replay"]}})
        assert interrupted["state_name"] == "Cancelled"
        again.get_busy()
        again.process.kill()
        eventually(lambda: not processes_with(again.marker), 30)
