"""A task of our own on AppWorld's real engine, and a failed run of it."""

import base64
import io
import json
import os
import tarfile
from contextlib import closing
from functools import cache
from pathlib import Path
from shlex import join

import pytest

from spanmend.environments.bridge.interpreter import ask
from spanmend.environments.shell.internal_commands import run_internal
from spanmend.sandboxes.choose import open_sandbox
from spanmend.sandboxes.protocol import SandboxOptions
from tests.environments.bridge_runs import code
from tests.environments.contract import Subject
from tests.helpers import ROOT

PYTHON = Path(os.environ.get("APPWORLD_PYTHON") or ROOT / ".tools/appworld/bin/python")
MARKS = [
    pytest.mark.appworld,
    pytest.mark.skipif(not PYTHON.exists(), reason="AppWorld is absent; run scripts/appworld.sh"),
]
TASK = "citynote_1"
LOG = f"experiments/outputs/recorded/tasks/{TASK}/logs/environment_io.md"
FAILED_RUN = [
    'places = apis.supervisor.show_addresses()\nprint([place["city"] for place in places])',
    'apis.simple_note.create_note(title="Office", content=city)',
    'login = apis.simple_note.login(username="ada@example.com", password="quince")\n'
    'token = login["access_token"]\n'
    'apis.simple_note.create_note(title="Office", content=places[0]["city"], access_token=token)\n'
    "apis.supervisor.complete_task()",
]


SOLVE = FAILED_RUN[2].replace('places[0]["city"]', '"Eugene"')


def appworld_case(*sources, reference=(), **environment):
    return {
        "id": "note",
        "environment": {"kind": "appworld", "task": TASK, **environment},
        "steps": [{"action": code(source)} for source in sources],
        "reference": list(map(code, reference)),
    }


def use_root(request):
    """Sets APPWORLD_ROOT for one test."""
    root = _root(request.getfixturevalue("tmp_path_factory").getbasetemp())
    request.getfixturevalue("monkeypatch").setenv("APPWORLD_ROOT", str(root))
    return SandboxOptions(python=PYTHON)


@cache
def _root(base):
    return make_root(base / "appworld")


def make_root(folder):
    """Fills an APPWORLD_ROOT with the task, and with the engine's own log of FAILED_RUN."""
    script = Path(__file__).with_name("appworld_task.py").read_text()
    make = f"{join([str(PYTHON), '-c', script])} >/tmp/said 2>&1 || {{ cat /tmp/said; exit 1; }}"
    with (
        closing(open_sandbox(SandboxOptions(mounts=ask(PYTHON).mounts()))) as sandbox,
        closing(sandbox.boot()) as machine,
    ):
        run = json.dumps(FAILED_RUN).encode()
        run_internal(machine, "making the task", f"mkdir /made && cd /made && {make}", stdin=run)
        packed = run_internal(machine, "packing it", "tar -czC /made data experiments | base64")
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(packed))) as archive:
        archive.extractall(folder, filter="data")
    return folder


_CASE = appworld_case("print(apis.supervisor.show_active_task())", SOLVE, reference=[SOLVE])
CONTRACT = [
    pytest.param(Subject(_CASE, has_keys=False, prepare=use_root), id="appworld", marks=MARKS)
]
