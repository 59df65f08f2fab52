"""Every command that opens a case honours the same options."""

import pytest

from spanmend.environments.shell.live import LiveShell
from spanmend.execution.snapshots import Snapshots
from spanmend.settings.flows import RepairSettings
from tests.helpers import cli, run, shell_case

CASE = shell_case("touch f", "rm f", check="test -e f")


@pytest.fixture(scope="module")
def repaired(tmp_path_factory):
    return run(RepairSettings, tmp_path_factory.mktemp("repaired"), CASE).path


@pytest.mark.parametrize("no_snapshots", [False, True])
def test_re_execution_forks_only_if_its_run_did(tmp_path, monkeypatch, repaired, no_snapshots):
    made = run(RepairSettings, tmp_path, CASE, no_snapshots=True).path if no_snapshots else repaired
    taken, snapshot = [], LiveShell.snapshot
    monkeypatch.setattr(LiveShell, "snapshot", lambda live: taken.append(1) or snapshot(live))
    assert cli("verify", made, "--re-execute").returncode == 0
    assert bool(taken) is not no_snapshots


@pytest.mark.parametrize(
    "command",
    [
        "verify {run} --re-execute",
        "study audit {run} --no-prefect --jobs 1",
        "dataset {run} --eval-share 1",
        "replay {run} --no-prefect --jobs 1",
    ],
)
def test_the_cap_on_snapshots_reaches_each_search(tmp_path, monkeypatch, repaired, command):
    rooms, make = [], Snapshots.__init__
    monkeypatch.setattr(
        Snapshots, "__init__", lambda it, room: rooms.append(room) or make(it, room)
    )
    ran = cli(*command.format(run=repaired).split(), "--max-snapshot-disk", 0.5, cwd=tmp_path)
    assert (ran.returncode, rooms) == (0, [512 * 1024**2]), ran.stderr
