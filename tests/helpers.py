import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from spanmend.cases.case import Case
from spanmend.flows.plain import run_plainly
from spanmend.records.folder import RunFolder
from spanmend.runs.settings import RepairSettings, ReplaySettings

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests/data"
SPANMEND = str(Path(sys.executable).with_name("spanmend"))
PUBLIC_DATA = ROOT.parent / "shared/data"
TAU2_DATA = PUBLIC_DATA / "tau2"
needs_tau2_data = pytest.mark.skipif(
    not TAU2_DATA.is_dir(), reason=f"the public tau2 results files are not in {TAU2_DATA}"
)


def shell_case(*steps, id="case", check=None, reference=(), outcome=None, **environment):
    """A case file's content. A step is a command, or a step's fields."""
    return {
        "id": id,
        "environment": {"kind": "shell", **environment},
        "outcome": outcome,
        "steps": [step if isinstance(step, dict) else {"action": step} for step in steps],
        "check": {"command": check} if isinstance(check, str) else check,
        "reference": list(reference),
    }


def parse(document):
    return Case.model_validate(document)


def write_cases(folder, *cases):
    path = folder / "cases.jsonl"
    path.write_text("".join(json.dumps(case) + "\n" for case in cases))
    return path


def run(kind, folder, *inputs, **settings):
    """Inputs are paths or case files' contents."""
    paths = [each for each in inputs if isinstance(each, Path)]
    if documents := [each for each in inputs if isinstance(each, dict)]:
        paths.append(write_cases(folder, *documents))
    out = folder / f"run-{len(list(folder.glob('run-*')))}"
    settings = kind(inputs=list(map(str, paths)), out=str(out), **{"jobs": 1, **settings})
    return RunFolder(Path(run_plainly(settings)))


def repair(folder, case, **settings):
    return run(RepairSettings, folder, case, **settings).case_folders()[0].result()


def replay(folder, case, **settings):
    return run(ReplaySettings, folder, case, **settings).case_folders()[0].result()


def cli(*arguments, env=None, **options):
    return subprocess.run(
        [SPANMEND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        timeout=280,
        **options,
    )


def processes_with(marker):
    """The pids whose command line or environment holds this text."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            text = (process / "cmdline").read_bytes() + (process / "environ").read_bytes()
        except OSError:
            continue
        if marker.encode() in text:
            found.append(int(process.name))
    return found


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)
    return value
