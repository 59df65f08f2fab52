"""`spanmend serve`, with its real server, scheduler and UI. The tests share one, which the last
of them stops."""

import json
import os
import re
import signal
import socket
import subprocess
import uuid
from contextlib import contextmanager

import httpx
import pytest

from spanmend.records.folder import RunFolder
from tests.browser import chromium
from tests.helpers import SPANMEND, cli, eventually, processes_with, shell_case, write_cases
from tests.prefect_server import post_when_free

pytestmark = pytest.mark.slow

MARKUP = "<b>bold</b> | ![picture](x.png) `code`"


def failing(id):
    return shell_case("touch f", "rm f", id=id, check="test -e f")


class Served:
    def __init__(self, root, process, marker):
        self.root, self.lab, self.process, self.marker = root, root / "lab", process, marker
        eventually(lambda: "Ctrl-C stops" in self.said() or process.poll() is not None, 280)
        assert process.poll() is None, self.said()
        self.ui = re.search(r"http://\S+", self.said())[0]
        self.auth_file = root / "config/spanmend/prefect-auth"
        self.auth = self.auth_file.read_text().strip()
        self.api = httpx.Client(
            base_url=f"{self.ui}/api", auth=tuple(self.auth.split(":")), timeout=60
        )
        self.deployments = {each["name"]: each["id"] for each in self.listed("deployments")}

    def said(self):
        return (self.root / "said").read_text()

    def post(self, path, body=None):
        return post_when_free(self.api, path, body).raise_for_status().json()

    def listed(self, kind, **query):
        return self.post(f"/{kind}/filter", query)

    def start(self, name, **settings):
        url = f"/deployments/{self.deployments[name]}/create_flow_run"
        return self.post(url, {"parameters": {"settings": settings}})

    def ended(self, name, count=1):
        """Waits until so many of the flow's runs have."""
        query = {
            "flows": {"name": {"any_": [name]}},
            "flow_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}},
            "sort": "START_TIME_ASC",
        }
        # Each run says so on the terminal, which is cheaper to watch than the server.
        last_words = re.compile(rf"  {name} \S+  (?!Running)")
        eventually(lambda: len(last_words.findall(self.said())) >= count, 280)
        return self.listed("flow_runs", **query)

    def artifacts(self, run):
        found = self.listed("artifacts", flow_runs={"id": {"any_": [run["id"]]}})
        return {artifact["key"].rpartition("-")[2]: artifact["data"] for artifact in found}

    def get_busy(self):
        step = f"sleep 600 || echo {self.marker}"
        self.start("replay", inputs=[str(write_cases(self.lab, shell_case(step)))])
        eventually(lambda: any(self.lab.glob("runs/*-replay-*/cases/case/trace.jsonl")), 280)


@contextmanager
def serving(root, *flags):
    env = {
        **os.environ,
        "PREFECT_HOME": str(root / "prefect"),
        "XDG_CONFIG_HOME": str(root / "config"),
        "MARKER": (marker := uuid.uuid4().hex),
    }
    command = [SPANMEND, "serve", "--port", "0", "--folder", "lab", *flags]
    with (
        (root / "said").open("w") as said,
        subprocess.Popen(
            command, cwd=root, env=env, stdout=said, stderr=said, start_new_session=True
        ) as process,
    ):
        try:
            yield Served(root, process, marker)
        finally:
            process.kill()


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
    """Logged in. Nothing may be asked of any other site."""
    elsewhere = []
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1300, "height": 1100}, base_url=served.ui)
        page.set_default_timeout(90_000)
        page.route(
            lambda url: not url.startswith(served.ui),
            lambda route: (elsewhere.append(route.request.url), route.abort()),
        )
        page.goto("/")
        page.locator("input[type=password]").fill(served.auth)
        page.keyboard.press("Enter")
        page.wait_for_url("**/dashboard*")
        yield page
    assert elsewhere == []


def submit(page):
    """A busy SQLite server answers 503, and the UI does not try again by itself."""
    for _ in range(5):
        with page.expect_response("**/create_flow_run") as sent:
            page.get_by_role("button", name="Submit").click()
        if sent.value.status != 503:
            break
        page.wait_for_timeout(1000)
    assert sent.value.ok, sent.value.text()


def look_at_artifacts(page, run, words, picture):
    page.goto(f"/v2/runs/flow-run/{run['id']}?tab=Artifacts")
    page.get_by_text(words).first.wait_for()
    page.screenshot(path=picture)
    page.goto("about:blank")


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
    page.goto("about:blank")  # the UI polls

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
    look_at_artifacts(page, run, "Where the full report is.", tmp_path / "run-from-form.png")


def test_the_scheduler_starts_the_inbox_by_itself(served):
    run = served.ended("repair-inbox")[0]
    served.post(f"/deployments/{run['deployment_id']}/pause_deployment")  # to spare the others
    assert (run["auto_scheduled"], run["state_name"]) == (True, "Completed")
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
