"""A team's own tools, as functions and as an MCP server."""

import json
import shutil
import socket
import subprocess
from contextlib import closing

import pytest

from spanmend.cases.actions import ToolCall
from spanmend.environments.own_tools.spec import Functions, OwnToolsSpec
from spanmend.environments.protocol import open_environment
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.settings.flows import ExplainSettings, RepairSettings
from tests.environments.contract import stored
from tests.environments.own_tools_runs import (
    EXAMPLE,
    causes,
    chat,
    recorded,
    results,
    run_on,
    write_logs,
)
from tests.helpers import ROOT, cli, files_with, run
from tests.models.scripted import says, serving

pytestmark = pytest.mark.slow
COUNTER = """
    from json import dumps
    total = 0
    def add(amount: int):
        "Add to the total."
        global total
        if amount < 0:
            raise ValueError("only up")
        return (total := total + amount)
    def _helper(): ...
"""
WANTS_FIVE = COUNTER + "    def judge(): return total == 5\n"


def test_the_example_is_explained_with_one_command_and_re_executes(tmp_path):
    shutil.copytree(EXAMPLE, team := tmp_path / "team")
    ran = cli("explain", "logs", "--tools", "library.py", "--no-prefect", "--out", "r", cwd=team)
    assert ran.returncode == 0, ran.stderr
    printed = " ".join(ran.stdout.split())
    assert "passes: already_passing" in printed
    guide = (ROOT / "docs/guides/own-tools.md").read_text()
    assert " ".join(guide.split("```text")[1].split("```")[0].split()) in printed
    assert "One change mends it. Step 2 (draft_reminder) must be dropped" in printed
    assert "2 explanations came out" in cli("verify", "r", "--re-execute", cwd=team).stdout


def test_a_judge_gets_the_metadata_and_donors_stay_within_their_task(tmp_path):
    source = COUNTER + "    def verdict(task): return total == task['wanted'], f'it is {total}'\n"
    logs = {
        name: chat(recorded(source, f"add(amount={amount})"), task, metadata={"wanted": wanted})
        for name, task, amount, wanted in [
            ("five", "Make five.", 5, 5),
            ("short", "Make five.", 4, 5),
            ("alone", "Make nine.", 5, 9),
        ]
    }
    found = results(run_on(tmp_path, source, logs, judge="verdict"))
    assert found["five"].ended == "already_passing"
    assert causes(found["short"]) == [("wrong", 1, ("amount", 4, 5))]
    assert found["alone"].ended == "unexplained"
    assert "dropping calls does not help" in found["alone"].finding
    assert "a passing run of the same task" in found["alone"].finding


def test_an_exception_is_a_refusal_also_in_an_async_tool(tmp_path):
    source = WANTS_FIVE.replace("def ", "async def ")
    good = recorded(WANTS_FIVE, "add(amount=5)")
    bad = recorded(WANTS_FIVE, "add(amount=-5)")
    found = results(run_on(tmp_path, source, {"good": good, "bad": bad}))
    assert causes(found["bad"]) == [("wrong", 1, ("amount", -5, 5))]
    assert "only up" in found["bad"].explanation.causes[0].refusal


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("", "has no function judge"),
        ("def judge(): return 'failed'", "should give a bool"),
        ("def judge(): return None", "should give a bool"),
        ("def judge(): return {}['state']", "KeyError"),
        ("import not_installed", "No module named 'not_installed'"),
    ],
)
def test_a_broken_module_gives_no_verdict(tmp_path, ending, said):
    log = recorded(COUNTER, "add(amount=1)")
    result = results(run_on(tmp_path, f"{COUNTER}    {ending}\n", {"a": log}))["a"]
    assert (result.ended, said in result.reason) == ("error", True)


def test_a_log_of_every_request_gives_each_run_once(tmp_path):
    whole = chat(recorded(COUNTER, "add(amount=2); add(amount=3)"))["messages"]
    gave_up = chat(recorded(COUNTER, "add(amount=2)"))["messages"]
    requests = [{"messages": each} for each in (whole[:4], gave_up, whole[:6], whole)]
    (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, requests)))
    found = results(run_on(tmp_path, WANTS_FIVE, {}, inputs=[log]))
    assert {id: each.ended for id, each in found.items()} == {
        "log-2": "explained",
        "log-4": "already_passing",
    }


def test_a_log_with_no_way_to_run_its_calls_names_the_flags():
    ran = cli("explain", EXAMPLE / "logs/passes.json", "--no-prefect")
    assert (ran.returncode, "--tools" in ran.stderr, "--mcp" in ran.stderr) == (2, True, True)


def test_the_tools_reach_neither_the_network_nor_the_teams_files(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = f"""
            import pathlib, socket
            def send():
                pathlib.Path(__file__).with_name("sent").touch()
                socket.create_connection({listener.getsockname()})
            def judge(): return True
        """
        result = results(run_on(tmp_path, source, {"a": [("send", {}, "null")]}))["a"]
    assert (result.ended, "ConnectionRefusedError" in result.reason) == ("diverged", True)
    assert not (tmp_path / "team/sent").exists()


def test_hidden_files_and_other_logs_are_not_stored(tmp_path):
    (team := tmp_path / "team").mkdir()
    (team / ".env").write_text("A=kept-to-ourselves\n")
    (team / "five.txt").write_text("5")
    source = COUNTER + "    def judge(): return total == int(open('five.txt').read())\n"
    logs = {"a": "add(amount=5)", "b": chat([], "another customer")}
    made = run_on(tmp_path, source, logs, filter="^a$")
    assert results(made)["a"].ended == "already_passing"
    assert not files_with(made, "kept-to-ourselves", "another customer")


def test_a_model_is_given_the_schemas_and_the_system_prompt(tmp_path):
    log = chat(recorded(COUNTER, "add(amount=4)"), "t")
    reply = says(json.dumps([{"name": "add", "arguments": {"amount": 5}}]), "json")
    with serving(t=lambda prompt: reply) as model:
        made = run_on(tmp_path, WANTS_FIVE, {"a": log}, RepairSettings, **model.settings())
    assert results(made)["a"].repair.replacement[0].arguments == {"amount": 5}
    told = model.requests["t"][0]["messages"][0]["content"]
    assert all(each in told for each in ("Be brief.", "Add to the total.", '"type": "integer"'))
    assert not any(f'"{name}"' in told for name in ("judge", "dumps", "_helper"))


LEAVES_TRACES = """
    import decimal, os, pathlib, socket, sqlite3, subprocess, threading, time
    def leave(trace): exec(trace)
    def look(trace):
        try:
            return bool(eval(trace))
        except Exception:
            return False
    def process(): return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    def judge(): return False
"""
SERVER = "import socket, time; s = socket.create_server(('127.0.0.1', 8123)); time.sleep(60)"
TRACES = {
    "a library's variable": ("decimal.seen = 1", "decimal.seen"),
    "the environment": ("os.environ['SEEN'] = '1'", "os.environ['SEEN']"),
    "a new file": ("sqlite3.connect('a.db').execute('create table t(a)')", "os.stat('a.db')"),
    "a start file": ("open('tools.py', 'a').write('#')", "open('tools.py').read()[-1] == '#'"),
    "a folder": ("os.mkdir('made')", "os.stat('made')"),
    "a temporary file": ("open('/tmp/x', 'w')", "os.stat('/tmp/x')"),
    "a file at home": ("(pathlib.Path.home() / 'x').touch()", "(pathlib.Path.home() / 'x').stat()"),
    "shared memory": ("open('/dev/shm/x', 'w')", "os.stat('/dev/shm/x')"),
    "a thread": (
        "threading.Thread(target=time.sleep, args=[60]).start()",
        "len(os.listdir('/proc/self/task')) > 1",
    ),
    "a server": (
        f"subprocess.Popen(['setsid', 'python3', '-c', {SERVER!r}]); time.sleep(0.5)",
        "socket.create_connection(('127.0.0.1', 8123))",
    ),
}


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    (team := tmp_path_factory.mktemp("team") / "files").mkdir()
    (team / "tools.py").write_text(LEAVES_TRACES.replace("\n    ", "\n"))
    spec = OwnToolsSpec(files=team, source=Functions(module="tools.py")).model_dump(mode="json")
    case = stored({"id": "a", "environment": spec, "steps": []}, team.parent)
    with closing(open_environment(case, SandboxOptions())) as environment:
        yield environment


def output(live, name, **arguments):
    return live.step(ToolCall(name=name, arguments=arguments)).output


@pytest.mark.parametrize(("leave", "look"), TRACES.values(), ids=TRACES)
def test_nothing_passes_from_one_attempt_to_the_next(tools, leave, look):
    with closing(tools.start_shared()) as first:
        output(first, "leave", trace=leave)
        assert output(first, "look", trace=look) == "true"
    with closing(tools.start_shared()) as second:
        assert output(second, "look", trace=look) == "false"


def test_attempts_share_a_sandbox_and_a_confirmation_has_its_own(tools):
    seen = []
    for start in (tools.start_shared, tools.start_shared, lambda: tools.start(confirming=True)):
        with closing(start()) as live:
            seen.append(output(live, "process"))
    assert seen[0] == seen[1] != seen[2]


@pytest.mark.skipif(not shutil.which("npm"), reason="Node and npm are not installed")
def test_runs_against_the_reference_memory_server(tmp_path):
    def relate(one, other):
        relations = [{"from": one, "to": other, "relationType": "leads"}]
        return "create_relations", {"relations": relations}, json.dumps(relations)

    people = [{"name": name, "entityType": "person", "observations": []} for name in "AB"]
    create = "create_entities", {"entities": people}, json.dumps(people)
    runs = {"good": [create, relate("A", "B")], "bad": [create, relate("A", "A")]}
    logs = write_logs(team := tmp_path / "team", runs)
    package = "@modelcontextprotocol/server-memory@2026.8.31"
    subprocess.run(["npm", "install", "--silent", "--prefix", team, package], check=True)
    made = run(
        ExplainSettings,
        tmp_path,
        logs,
        mcp=f"MEMORY_FILE_PATH={team}/graph npx mcp-server-memory",
        verify="""grep -q '"from":"A","to":"B"' graph""",
        project=str(team),
    )
    assert causes(results(made)["bad"]) == [("wrong", 2, ("relations[0].to", "A", "B"))]
    assert not (team / "graph").exists()


STORE = """
    taken = []
    def log_in(password):
        return "welcome"
    def take(item):
        taken.append(item)
    def judge():
        assert taken == ["nut"]
"""


@pytest.mark.slow
def test_a_judge_may_only_assert(tmp_path):
    logs = {"extra": "take(item='nut'); take(item='bolt')"}
    assert causes(results(run_on(tmp_path, STORE, logs))["extra"]) == [("harmful", 2)]


@pytest.mark.slow
def test_a_judge_that_breaks_on_a_changed_run_is_named_as_the_reason(tmp_path):
    source = STORE.replace('assert taken == ["nut"]', 'if taken != ["nut"]: return False')
    logs = {"extra": "take(item='nut'); take(item='bolt')"}
    found = results(run_on(tmp_path, source, logs))["extra"]
    assert (found.ended, "judge should give a bool" in found.reason) == ("unexplained", True)


@pytest.mark.slow
def test_a_passing_run_with_a_password_serves_the_runs_that_have_it_too(tmp_path):
    ours, other = "hunter2-Zq81xv", "swordfish-Lm42pq"
    logs = {
        name: f"log_in(password={password!r}); take(item={item!r})"
        for name, password, item in [("ok", ours, "nut"), ("a", ours, "bolt"), ("b", other, "bolt")]
    }
    found = results(made := run_on(tmp_path, STORE, logs))
    assert causes(found["a"]) == [("wrong", 2, ("item", "bolt", "nut"))]
    assert found["b"].ended == "unexplained"
    assert any("the passing run ok was not used" in each for each in found["b"].warnings)
    assert not files_with(made, ours, other)


@pytest.mark.slow
def test_an_error_in_the_module_shows_only_its_own_frames(tmp_path):
    logs = {"a": [("take", {"item": "nut"}, "null")]}
    reason = results(run_on(tmp_path, "import nowhere", logs))["a"].reason
    assert reason.startswith("tools.py, asked to start,")
    assert (reason.count('File "'), "No module named 'nowhere'" in reason) == (1, True)
