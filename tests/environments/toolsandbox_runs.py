"""ToolSandbox cases, and real logs of scripted runs."""

import json
import os
import shlex
from contextlib import closing
from pathlib import Path

import pytest

from spanmend.environments.bridge.interpreter import ask
from spanmend.sandboxes.choose import open_sandbox
from spanmend.sandboxes.protocol import SandboxOptions, Shell
from tests.environments.contract import Subject

PYTHON = os.environ.get("TOOLSANDBOX_PYTHON")
OPTIONS = SandboxOptions(python=PYTHON)
MARKS = [
    pytest.mark.toolsandbox,
    pytest.mark.skipif(
        not PYTHON, reason="TOOLSANDBOX_PYTHON names no Python that has ToolSandbox"
    ),
]


def call(tool, /, **arguments):
    return {"kind": "tool_call", "name": tool, "arguments": arguments}


def say(text):
    return call("say", text=text)


def parallel(*calls):
    return call("parallel", calls=[{"name": c["name"], "arguments": c["arguments"]} for c in calls])


def toolsandbox_case(scenario, *actions, reference=(), **environment):
    return {
        "id": scenario,
        "environment": {"kind": "toolsandbox", "scenario": scenario, **environment},
        "steps": [{"action": action} for action in actions],
        "reference": list(reference),
    }


def script(scenario, *steps, replies=()):
    return {"scenario": scenario, "steps": steps, "replies": replies}


def run_python(source, given=None, timezone="UTC"):
    """The JSON that it prints, in a sandbox with no network."""
    python = ask(Path(PYTHON))
    options = SandboxOptions(mounts=python.mounts())
    shell = Shell("/tmp", {"PATH": "/usr/bin:/bin", "TZ": timezone}, timeout=900, apart=True)
    with closing(open_sandbox(options)) as sandbox, closing(sandbox.boot()) as machine:
        command = shlex.join([str(python.program), "-c", source])
        seen = machine.run(command, shell, stdin=json.dumps(given).encode(), keep=2**26)
    assert seen.exit_code == 0, seen.stderr[-3000:]
    return json.loads(seen.output)


def record(folder, scripts, timezone="UTC"):
    """Each script gets a subfolder, of its name, with what ToolSandbox wrote."""
    player = Path(__file__).with_name("toolsandbox_player.py").read_text()
    for name, text in run_python(player, scripts, timezone).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


_FIND = call("search_holiday", holiday_name="Thanksgiving")
_OTHER = call("search_holiday", holiday_name="Labor Day")
_CASE = toolsandbox_case("find_thanksgiving_timestamp", _OTHER, _FIND, reference=[_FIND])
_SUBJECT = Subject(_CASE, has_keys=False, prepare=lambda request: OPTIONS)
CONTRACT = [pytest.param(_SUBJECT, id="toolsandbox", marks=MARKS)]
