"""What a lab member does in Prefect's UI, under a real `spanmend serve`."""

import fcntl
import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from spanmend.records.folder import RunFolder
from tests.flows.served import MARKUP, failing, logged_in, serving, submit
from tests.helpers import eventually, shell_case
from tests.models import scripted

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("ui")
    with serving(
        root, "--inbox-flow", "explain", "--inbox-cron", "", "--corpus-cron", ""
    ) as served:
        yield served


@pytest.fixture(scope="module")
def page(served):
    with logged_in(served) as page:
        yield page


def saved(served, name, *cases):
    (served.lab / name).write_text("".join(json.dumps(case) + "\n" for case in cases))
    return name


def form(served, page, flow, input=None):
    page.goto(f"/v2/deployments/deployment/{served.deployments[flow]}/run")
    if input:
        page.get_by_role("button", name="Add item").first.click()
        page.get_by_role("tabpanel").first.get_by_role("textbox").first.fill(input)


def folder_of(served, run):
    named = eventually(lambda: served.artifacts(run).get("folder"), 280)
    return RunFolder(served.lab / named.split("\n")[1])


def press(page, run, action):
    page.goto(f"/v2/runs/flow-run/{run['id']}")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name=action).click()
    dialog = page.get_by_role("dialog").or_(page.get_by_role("alertdialog"))
    with page.expect_response(re.compile("/(set_state|resume)$")):
        dialog.get_by_role("button", name=action).last.click()
    page.goto("about:blank")


@pytest.fixture(scope="module")
def explained(served, page):
    spoilt = shell_case("echo 'limit = 50' > f", "sed -i s/50/5/ f", id=MARKUP, check="grep 50 f")
    form(served, page, "explain", saved(served, "two.jsonl", spoilt, failing("plain")) + "\n")
    run = submit(page)
    state = served.state(run)
    assert (state["name"], state["message"]) == ("Completed", "2 cases: 2 explained.")
    return run


def open_artifact(served, page, run, key):
    its = {"flow_runs": {"id": {"any_": [run["id"]]}}, "artifacts": {"key": {"any_": [key]}}}
    (artifact,) = served.listed("artifacts", **its)
    page.goto(f"/v2/artifacts/artifact/{artifact['id']}")


def test_the_findings_are_in_a_table_and_the_first_cases_have_their_diffs(served, page, explained):
    open_artifact(served, page, explained, "explain-findings")
    row = page.get_by_role("row").filter(has_text=MARKUP)
    expect(row).to_contain_text("f:1, last written by step 2", timeout=60_000)
    open_artifact(served, page, explained, "explain-case-1")
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible(timeout=60_000)
    expect(page.get_by_text("+limit = 50").first).to_be_visible()
    page.goto("about:blank")


def test_a_link_opens_the_report_behind_the_same_login(served, page, explained):
    open_artifact(served, page, explained, "explain-report")
    address = page.get_by_role("link", name="Open the report").get_attribute("href")
    page.goto(f"{address}#case-plain")
    for _ in range(2):
        expect(page.locator("#case-plain .picture")).to_be_visible(timeout=60_000)
        used = page.url
        assert (
            page.evaluate("() => { try { return localStorage.length } catch { return null } }")
            is None
        )
        page.reload()
    page.get_by_label("Search").fill("s/50")
    page.reload()
    expect(page.locator("#list .case")).to_have_count(1)

    with page.context.browser.new_context() as stranger:
        (other := stranger.new_page()).goto(used)
        expect(other.get_by_text("Log in to Prefect first")).to_be_visible()
    assert "plain" not in httpx.get(served.ui + address).text
    page.goto("about:blank")


def test_nothing_but_a_report_is_served(served, explained, tmp_path):
    run = folder_of(served, explained).path
    (tmp_path / "report.html").write_text("in no run")
    (run.parent / "report.html").symlink_to(served.auth_file)
    (run.parent / "run.json").touch()
    refused = (run / "run.json", tmp_path / "report.html", run.parent / "report.html", "\0")
    for path, status in ((run / "report.html", 200), *((each, 404) for each in refused)):
        assert served.api.get("/spanmend/ticket", params={"path": str(path)}).status_code == status


def test_a_run_that_is_cancelled_or_paused_goes_on_in_its_folder(served, page):
    (gates := served.lab / "gates").mkdir()
    locks = {name: (gates / name).open("w") for name in "abc"}
    for lock in locks.values():
        fcntl.flock(lock, fcntl.LOCK_EX)
    cases = (shell_case(f"flock {gates}/{name} true", id=name, timeout=280) for name in locks)
    inputs = [saved(served, "gated.jsonl", *cases)]
    run = served.start("replay", inputs=inputs, mount=[str(gates)], jobs=1)
    folder = folder_of(served, run)
    first, second, _ = (folder.case_folder(name).path / "record.cbor" for name in "abc")
    locks["a"].close()
    sealed = eventually(lambda: first.exists() and first.read_bytes(), 120)

    press(page, run, "Cancel")
    served.state(run, "Cancelled")
    press(page, run, "Retry")
    eventually(lambda: len(starts(served, run)) == 2, 120)
    press(page, run, "Pause")
    press(page, run, "Resume")  # while its process is still at work on a case
    locks["b"].close()
    eventually(second.exists, 120)
    locks["c"].close()

    state = served.state(run)
    assert (state["name"], state["message"]) == ("Completed", "3 cases: 3 reproduced.")
    assert first.read_bytes() == sealed
    assert [*served.lab.glob("runs/*-replay-*")] == [folder.path]


def starts(served, run):
    return [line for line in log_of(served, run) if line.startswith("The run folder is")]


def log_of(served, run):
    return [
        e["message"] for e in served.listed("logs", logs={"flow_run_id": {"any_": [run["id"]]}})
    ]


def test_a_fix_logs_why_each_attempt_failed_and_rolls_nothing_back(served, page):
    case = shell_case({"action": "cat gone", "exit_code": 1}, check="test -e f") | {"task": "goal"}
    replies = [scripted.says(command) for command in ("cat missing", "true", "touch f")]
    with scripted.serving(goal=replies) as model:
        inputs = [saved(served, "fix.jsonl", case)]
        run = served.start("fix", inputs=inputs, fix="loop", **model.settings())
        assert served.state(run)["message"] == "1 case: 1 repaired."

    def states():
        tasks = served.listed("task_runs", flow_runs={"id": {"any_": [run["id"]]}})
        return len(tasks) == 7 and {task["state_name"] for task in tasks}

    eventually(lambda: states() == {"Completed"}, 60)
    log = eventually(lambda: "attempt 2" in (text := "\n".join(log_of(served, run))) and text)
    assert "`cat missing`, failed: it exited 1, and printed: cat: missing: No such file" in log
    assert "`true`, flipped: the check failed: the check exited 1" in log
    page.goto(f"/v2/runs/flow-run/{run['id']}?tab=Logs")
    page.get_by_text("`cat missing`").wait_for()
    page.goto("about:blank")


def test_the_state_tells_of_errors_and_of_input_that_was_not_read(served):
    broken = shell_case("ls", id="broken", check="false", setup=["false"])
    runs = [
        served.start("explain", inputs=[saved(served, f"{number}.jsonl", *cases)], jobs=1)
        for number, cases in enumerate(([broken, failing("a")], [{}, failing("a")], [broken]))
    ]
    runs.append(served.start("explain", inputs=["2.jsonl"], pick="always"))
    states = [(state["name"], state["message"]) for state in map(served.state, runs)]
    assert states[:3] == [
        ("CompletedWithErrors", "2 cases: 1 error, 1 explained."),
        ("CompletedWithErrors", "1 case: 1 explained. 1 part of the input could not be read."),
        ("Failed", "1 case: 1 error."),
    ]
    assert states[3][0] == "Failed" and "give Model or Model Block" in states[3][1]


def test_no_submission_is_refused_while_the_database_is_busy(served):
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2999-01-01T00:00:00Z"}}
    body = {"parameters": {"settings": {"inputs": ["x"]}}, "state": later}
    url = f"/deployments/{served.deployments['replay']}/create_flow_run"
    with ThreadPoolExecutor(10) as pool:
        answers = pool.map(lambda _: served.api.post(url, json=body).status_code, range(20))
        assert [*answers] == [201] * 20


def test_the_inbox_explains_and_tells_of_a_file_that_waits(served):
    (served.lab / "inbox/new.json").write_text(json.dumps(failing("overnight")))
    state = served.state(served.start("explain-inbox", inputs=["inbox"]))
    assert (state["name"], state["message"]) == (
        "Skipped",
        "1 file changed only just now, and will wait for the next run.",
    )
    run = served.start("explain-inbox", inputs=["inbox"], settle_seconds=0)
    assert served.state(run)["message"] == "1 case: 1 explained."
    assert folder_of(served, run).path.parent.name == "explain-inbox"


def test_a_block_with_a_bad_address_has_its_field_named(served, page):
    page.goto("/v2/blocks/catalog/spanmend-model-endpoint/create")
    page.get_by_label("Name").first.fill("local")
    page.get_by_role("textbox", name="Model").fill("m")
    page.get_by_role("textbox", name="Base Url").fill("127.0.0.1:8080")
    page.wait_for_load_state("networkidle")  # it looks whether the name is taken
    page.get_by_role("button", name="Save").click()
    page.wait_for_url("**/blocks/block/*")
    page.goto("about:blank")
    state = served.state(served.start("explain", inputs=["x"], model_block="local"))
    assert "block 'local' must be edited: Base Url: should be an address" in state["message"]
