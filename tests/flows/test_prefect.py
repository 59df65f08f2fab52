"""The flows, on real Prefect servers."""

import shutil
import socket
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from spanmend.demo import demo_cases
from spanmend.records.folder import RunFolder
from spanmend.seal.keys import public_hex, to_pem
from tests.helpers import BY_THE_CLOCK, ROOT, cli, eventually, shell_case, write_cases
from tests.prefect_server import PREFECT

SAVE_BLOCKS = """
import sys
from spanmend.blocks.run_store import RunStore
from spanmend.blocks.sandbox import Sandbox
from spanmend.blocks.signing_key import SigningKey
RunStore(folder=sys.argv[1]).save("default")
Sandbox(mount=[sys.argv[2]]).save("with-tools")
SigningKey(pem=sys.argv[3]).save("lab")
"""
# `prefect work-pool create` would have the server look the kinds of pool up on the internet.
CREATE_POOL = """
from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.workers.process import ProcessWorker
template = ProcessWorker.get_default_base_job_template()
pool = WorkPoolCreate(name="spanmend", type="process", base_job_template=template)
get_client(sync_client=True).create_work_pool(pool)
"""


@pytest.mark.slow
def test_a_flow_completes_on_a_real_server(tmp_path):
    cases = write_cases(tmp_path, shell_case("touch f", "rm f", check="test -e f"))
    home = {"PREFECT_HOME": str(tmp_path / "prefect")}
    ran = cli("repair", cases, "--check-runs", 1, "--out", tmp_path / "run", env=home)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert RunFolder(tmp_path / "run").case_folder("case").result().repair.start == 2
    with closing(sqlite3.connect(tmp_path / "prefect/prefect.db")) as database:
        assert database.execute("SELECT state_type FROM flow_run").fetchall() == [("COMPLETED",)]
        tasks = database.execute("SELECT name FROM task_run WHERE state_type = 'COMPLETED'")
        assert {name.split("-")[0] for (name,) in tasks} >= {"case case", "replay_prefix", "seal"}


@pytest.mark.slow
def test_the_demo_on_the_embedded_server_is_quiet_and_equals_a_plain_run(tmp_path):
    ran = cli("demo", "--out", tmp_path / "demo")
    assert (ran.returncode, ran.stderr) == (0, "")
    assert ran.stdout.startswith("example-agent-spoils-its-fix: the agent had solved the task")
    assert "examples written for the demo" in ran.stdout
    assert max(len(line) for line in ran.stdout.splitlines() if str(tmp_path) not in line) <= 80
    cli("repair", *demo_cases(), "--no-prefect", "--out", tmp_path / "plain")
    demo, plain = (
        [
            folder.result().model_dump(exclude=BY_THE_CLOCK)
            for folder in RunFolder(tmp_path / name).case_folders()
        ]
        for name in ("demo", "plain")
    )
    assert demo == plain
    assert [(result["finding_kind"], result["repair"]["length"]) for result in demo] == [
        ("broke_its_success", 1),
        ("wrong_step", 2),
        ("wrong_step", 1),
        ("broke_its_success", 1),
        ("missing_work", 0),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("by", ["variable", "file"])
def test_a_configured_server_that_is_down_is_named(tmp_path, by):
    with socket.socket() as ours:  # bound and not listening, so the port is refused and stays ours
        ours.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{ours.getsockname()[1]}/api"
        (tmp_path / "prefect.toml").write_text(f'api.url = "{url}"' if by == "file" else "")
        env = {"PREFECT_API_URL": url} if by == "variable" else {}
        ran = cli("demo", cwd=tmp_path, env={**env, "PREFECT_HOME": str(tmp_path / "home")})
    assert not (tmp_path / "home/prefect.db").exists()
    assert (ran.returncode, url in ran.stderr, "Traceback" in ran.stderr) == (2, True, False)


@pytest.mark.slow
@pytest.mark.xdist_group("prefect")
def test_the_deployment_runs_with_blocks_and_shows_its_stages(prefect_server, tmp_path):
    server = prefect_server

    def prefect(*arguments):
        ran = subprocess.run(
            [PREFECT, "--no-prompt", *arguments],
            env={**server.env, "HOME": str(tmp_path)},
            cwd=tmp_path,
            capture_output=True,
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr

    (tools := tmp_path / "tools").mkdir()
    (tools / "f").touch()
    (lab := tmp_path / "spanmend").mkdir()
    cases = write_cases(lab, shell_case("ls", check="test -e f", reference=[f"cp {tools}/f ."]))
    server.python(
        SAVE_BLOCKS, tmp_path / "store", tools, to_pem(key := Ed25519PrivateKey.generate())
    )
    shutil.copytree(ROOT / "deployments", tmp_path / "deployments")
    server.python(CREATE_POOL)
    prefect("deploy", "--prefect-file", "deployments/prefect.yaml", "--all")
    blocks = '"run_store_block": "default", "sandbox_block": "with-tools", "key_block": "lab"'
    settings = f'{{"inputs": ["{cases.name}"], {blocks}}}'
    prefect("deployment", "run", "repair/repair", "--param", f"settings={settings}")
    prefect("worker", "start", "--pool", "spanmend", "--run-once")

    (run,) = server.listed("flow_runs", deployments={"name": {"any_": ["repair"]}})
    assert run["state_type"] == "COMPLETED"
    its = {"flow_runs": {"id": {"any_": [run["id"]]}}}
    (made,) = (tmp_path / "store").iterdir()
    shown = {artifact["key"] for artifact in server.listed("artifacts", **its)}
    assert shown == {
        f"repair-{key}" for key in ("folder", "progress", "summary", "findings", "case-1", "report")
    }
    (report,) = server.listed("artifacts", artifacts={"key": {"any_": ["repair-report"]}}, **its)
    assert "Open the report" not in report["data"]  # this server is not ours, and has no such page
    assert RunFolder(made).case_folder("case").result().ended == "repaired"
    assert cli("verify", made, "--public-key", public_hex(key.public_key())).returncode == 0
    stages = Counter(
        ["case case", "replay_prefix", "explain", "verify", "span_search", "verify", "seal"]
    )
    eventually(
        lambda: (
            Counter(t["name"].split("-")[0] for t in server.listed("task_runs", **its)) == stages
        )
    )

    before = len(server.listed("flow_runs", flows={"name": {"any_": ["replay"]}}))
    ran = cli("replay", cases, "--sandbox-block", "absent", env=server.env, cwd=tmp_path)
    assert (ran.returncode, ran.stderr) == (
        2,
        "error: Prefect has no spanmend Sandbox block 'absent'\n",
    )
    assert len(server.listed("flow_runs", flows={"name": {"any_": ["replay"]}})) == before + 1


IN_A_THREAD = """
from concurrent.futures import ThreadPoolExecutor
from prefect.settings import get_current_settings
from spanmend.flows.server import prefect_server
with prefect_server():
    print(ThreadPoolExecutor().submit(get_current_settings).result().api.url)
"""


@pytest.mark.slow
def test_a_thread_with_no_context_finds_the_embedded_server_and_starts_no_other():
    printed = subprocess.check_output([sys.executable, "-c", IN_A_THREAD], text=True, timeout=280)
    assert printed.startswith("http://127.0.0.1:")
