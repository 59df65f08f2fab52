"""`spanmend serve` as a test drives it, by its API and in a browser."""

import os
import re
import subprocess
import time
import uuid
from contextlib import contextmanager

import httpx

from tests.browser import chromium
from tests.helpers import SPANMEND, eventually, shell_case, write_cases

MARKUP = "<b>bold</b> | ![picture](x.png) `code`"
_NAME = re.compile(r"case-\d+$|[a-z]+$")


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
        return self.api.post(path, json=body).raise_for_status().json()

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

    def state(self, run, *names):
        """Wait until a run is in a state of one of these names, or else in a last one."""

        def reached():
            state = self.api.get(f"/flow_runs/{run['id']}").json()["state"]
            is_last = state["type"] in ("COMPLETED", "FAILED", "CRASHED")
            time.sleep(0.3)
            return (state["name"] in names or (is_last and not names)) and state

        return eventually(reached, 280)

    def artifacts(self, run):
        found = self.listed("artifacts", flow_runs={"id": {"any_": [run["id"]]}})
        return {_NAME.search(each["key"])[0]: each["data"] for each in found}

    def get_busy(self):
        step = f"sleep 600 || echo {self.marker}"
        self.start("replay", inputs=[str(write_cases(self.lab, shell_case(step)))])
        eventually(lambda: any(self.lab.glob("runs/*-replay-*/cases/case/trace.jsonl")), 280)


@contextmanager
def serving(root, *flags):
    (root / "tmp").mkdir(exist_ok=True)
    (root / "tmp/runner_storage").touch()  # as unusable as the folder that another user has made
    env = {
        **os.environ,
        "TMPDIR": str(root / "tmp"),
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


@contextmanager
def logged_in(served):
    """Nothing may be asked of any other site."""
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
    with page.expect_response("**/create_flow_run") as sent:
        page.get_by_role("button", name="Submit").click()
    assert sent.value.ok, sent.value.text()
    run = sent.value.json()
    page.goto("about:blank")  # the UI polls
    return run


def look_at_artifacts(page, run, words, picture):
    page.goto(f"/v2/runs/flow-run/{run['id']}?tab=Artifacts")
    page.get_by_text(words).first.wait_for()
    page.screenshot(path=picture)
    page.goto("about:blank")
