"""The flows, on real Prefect servers."""

import os
import shutil
import socket
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from spanmend.demo import demo_cases
from spanmend.records.folder import RunFolder
from tests.helpers import ROOT, cli, eventually, shell_case, write_cases

PREFECT = str(Path(sys.executable).with_name("prefect"))
SAVE_BLOCKS = """
import sys
from spanmend.blocks.run_store import RunStore
from spanmend.blocks.sandbox import Sandbox
RunStore(folder=sys.argv[1]).save("default")
Sandbox(mount=[sys.argv[2]]).save("with-tools")
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def server(tmp_path):
    url = f"http://127.0.0.1:{(port := free_port())}/api"
    env = {**os.environ, "PREFECT_HOME": str(tmp_path / "home"), "PREFECT_API_URL": url}
    command = [PREFECT, "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health").is_success

    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(is_up)
            yield env
        finally:
            process.kill()


def test_the_demo_on_the_embedded_server_is_quiet_and_equals_a_plain_run(tmp_path):
    ran = cli("demo", "--out", tmp_path / "demo")
    assert (ran.returncode, ran.stderr) == (0, "")
    assert "examples written for the demo" in ran.stdout
    cli("repair", *demo_cases(), "--no-prefect", "--out", tmp_path / "plain")
    demo, plain = (
        [folder.result() for folder in RunFolder(tmp_path / name).case_folders()]
        for name in ("demo", "plain")
    )
    assert demo == plain
    assert [(result.finding_kind, result.repair.length) for result in demo] == [
        ("wrong_step", 2),
        ("wrong_step", 1),
        ("broke_its_success", 1),
        ("missing_work", 0),
    ]


def test_a_configured_server_that_is_down_is_named(tmp_path):
    with socket.socket() as ours:  # bound and not listening, so the port is refused and stays ours
        ours.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{ours.getsockname()[1]}/api"
        ran = cli("demo", cwd=tmp_path, env={"PREFECT_API_URL": url})
    assert (ran.returncode, url in ran.stderr, "Traceback" in ran.stderr) == (2, True, False)


def test_the_deployment_runs_with_blocks_and_shows_its_stages(server, tmp_path):
    def prefect(*arguments):
        ran = subprocess.run(
            [PREFECT, "--no-prompt", *arguments], env=server, cwd=tmp_path, capture_output=True
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr

    def listed(kind):
        return httpx.post(f"{server['PREFECT_API_URL']}/{kind}/filter", json={}).json()

    (tools := tmp_path / "tools").mkdir()
    (tools / "f").touch()
    cases = write_cases(
        tmp_path, shell_case("ls", check="test -e f", reference=[f"cp {tools}/f ."])
    )
    subprocess.run(
        [sys.executable, "-c", SAVE_BLOCKS, tmp_path / "store", tools], env=server, check=True
    )
    shutil.copytree(ROOT / "deployments", tmp_path / "deployments")
    prefect("work-pool", "create", "spanmend", "--type", "process")
    prefect("deploy", "--prefect-file", "deployments/prefect.yaml", "--all")
    settings = (
        f'{{"inputs": ["{cases}"], "run_store_block": "default", "sandbox_block": "with-tools"}}'
    )
    prefect("deployment", "run", "repair/repair", "--param", f"settings={settings}")
    prefect("worker", "start", "--pool", "spanmend", "--run-once")

    assert [run["state_type"] for run in listed("flow_runs")] == ["COMPLETED"]
    (made,) = (tmp_path / "store").iterdir()
    assert RunFolder(made).case_folder("case").result().ended == "repaired"
    stages = Counter(["case case", "replay_prefix", "span_search", "verify", "seal"])
    eventually(lambda: Counter(t["name"].split("-")[0] for t in listed("task_runs")) == stages)

    ran = cli("replay", cases, "--sandbox-block", "absent", env=server, cwd=tmp_path)
    assert (ran.returncode, ran.stderr) == (
        2,
        "error: Prefect has no spanmend Sandbox block 'absent'\n",
    )
    assert len(listed("flow_runs")) == 2
