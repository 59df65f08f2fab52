"""On a real scheduler and two worker processes, all on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from spanmend.records.folder import RunFolder
from spanmend.records.trace import Ended, Replayed, read_trace
from spanmend.settings.flows import RepairSettings
from tests.helpers import SPANMEND, cli, eventually, run, shell_case, write_cases

DASK = str(Path(sys.executable).with_name("dask"))
on_prefect = pytest.mark.xdist_group("prefect")


@pytest.fixture
def cluster(tmp_path, prefect_server):
    """Its address and its workers. Their home has no signing key, and must not get one."""
    (home := tmp_path / "workers").mkdir()
    env = {**prefect_server.env, "XDG_CONFIG_HOME": str(home)}
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    with ExitStack() as stack:

        def start(*arguments):
            argv = [DASK, *arguments, *local, "--scheduler-file", tmp_path / "scheduler.json"]
            process = subprocess.Popen(argv, env=env, cwd=home, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        workers = [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        said = eventually(lambda: next(tmp_path.glob("scheduler.json"), None))
        yield json.loads(eventually(said.read_text))["address"], workers
    assert not list(home.rglob("*.pem"))


def is_at_work(worker, out):
    held = (os.path.realpath(link) for link in Path(f"/proc/{worker.pid}/fd").iterdir())
    return any(
        path.startswith(str(out)) and path.endswith("trace.jsonl") and Path(path).stat().st_size
        for path in held
    )


@pytest.mark.dask
@on_prefect
def test_a_worker_killed_in_a_case_changes_no_result(tmp_path, prefect_server, cluster):
    address, workers = cluster
    steps = ("echo right > f", "sleep 0.3", "echo wrong > f")
    cases = write_cases(
        tmp_path, *(shell_case(*steps, id=f"c{n}", check="grep right f") for n in range(8))
    )
    command = [SPANMEND, "repair", cases.name, "--dask", address, "--out", "spread"]
    with subprocess.Popen(command, env=prefect_server.env, cwd=tmp_path) as flow:
        eventually(lambda: is_at_work(workers[0], tmp_path / "spread"))
        workers[0].kill()
    assert flow.returncode == 0
    spread, plain = RunFolder(tmp_path / "spread"), run(RepairSettings, tmp_path, cases, jobs=2)
    for there, here in zip(spread.case_folders(), plain.case_folders(), strict=True):
        assert there.result().repair == here.result().repair is not None
        kinds = [type(entry) for entry in read_trace(there.trace_file)]
        assert (kinds.count(Replayed), kinds.count(Ended)) == (3, 1)
    key = plain.public_key_file.read_text().strip()
    assert cli("verify", spread.path, "--public-key", key).returncode == 0


@pytest.mark.dask
@on_prefect
def test_a_scheduler_that_is_down_is_named_and_no_run_is_left(tmp_path, prefect_server):
    cases = write_cases(tmp_path, shell_case("ls"))
    with socket.socket() as ours:  # bound and not listening
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        ran = cli("replay", cases, "--dask", address, env=prefect_server.env, cwd=tmp_path)
    assert (ran.returncode, address in ran.stderr, "Traceback" in ran.stderr) == (2, True, False)
    assert not (tmp_path / "runs").exists()
