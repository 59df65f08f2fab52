"""Agents of three real frameworks, whose own logs are explained with their own tools."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from spanmend.records.folder import RunFolder
from tests.helpers import ROOT, cli
from tests.importers.reading import read_path

VENV = ROOT / ".tools/frameworks"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not VENV.exists(), reason="they are absent; run scripts/frameworks.sh"),
]
CALLS = ["find_order", "find_order", "refund", "refund", "close_ticket"]


def recorded(folder, framework, calls, logs):
    """Give a project with the framework's logs, each of whose formats tells of the same runs."""
    project = shutil.copytree(Path(__file__).with_name("frameworks"), folder / "project")
    (project / ".venv").symlink_to(VENV)
    # With no key and no endpoint among its variables, no framework sends its traces anywhere.
    quiet = {"PATH": os.defpath, "HOME": str(folder), "LANGSMITH_TRACING": "false"}
    command = [VENV / "bin/python", "record.py", framework]
    subprocess.run(command, cwd=project, env=quiet, check=True, timeout=120)

    cases = read_path(project / "logs", own_tools=True)
    assert [[each.name for each in case.actions] for case in cases] == [calls] * logs
    assert len({(case.task, *map(str, case.actions)) for case in cases}) == 2
    assert not any(each.may_matter for case in cases for each in case.not_replayed)
    return project


def results_of(command, logs, tools):
    project = logs.parents[1]
    ran = cli(command, logs, "--tools", tools, "--no-prefect", "--out", "run", cwd=project)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return [each.result() for each in RunFolder(project / "run").case_folders()]


@pytest.mark.parametrize(
    ("framework", "format", "calls", "logs"),
    [("agents", "items", ["transfer_to_clerk", *CALLS], 4), ("pydantic", "spans", CALLS, 2)],
)
def test_one_command_names_the_wrong_argument(tmp_path, framework, format, calls, logs):
    project = recorded(tmp_path, framework, calls, logs)
    results = results_of("explain", project / "logs" / format, f"{framework}_tools.py")
    findings = {each.ended: each.finding for each in results}
    assert findings.keys() == {"explained", "already_passing"}
    wrong = f"step {len(calls) - 2} (refund), request.cents was 49 and needed 4900"
    assert wrong in findings["explained"]


def test_langchains_runs_replay_to_their_verdicts(tmp_path):
    project = recorded(tmp_path, "langchain", CALLS, 4)
    results = results_of("replay", project / "logs/spans", "langchain_tools.py")
    replays = [each.replay for each in results]
    assert {(each.outputs.equal, each.check_passed) for each in replays} == {(5, False), (5, True)}
