import hashlib
import io
import json
import logging
import os
import re
import subprocess
import sys
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from spanmend.cases.case import Case
from spanmend.cli import app
from spanmend.flows.pipelines import PIPELINES
from spanmend.flows.plain import run_plainly
from spanmend.records.folder import RunFolder
from spanmend.runs.opening import open_run
from spanmend.settings.flows import ExplainSettings, RepairSettings, ReplaySettings
from spanmend.settings.vault import Vault
from spanmend.tasks.plain import Tasks

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests/data"
SPANMEND = str(Path(sys.executable).with_name("spanmend"))
PUBLIC_DATA = ROOT.parent / "shared/data"
TAU2_DATA = PUBLIC_DATA / "tau2"
needs_tau2_data = pytest.mark.skipif(
    not TAU2_DATA.is_dir(), reason=f"the public tau2 results files are not in {TAU2_DATA}"
)
BY_THE_CLOCK = {"steps_executed": True, "search": {"audited"}}
"""What two runs of one shell case need not agree on."""
_FLOWS = ("demo", "replay", "explain", "repair", "fix", "run", "study")
_WITH_LIBRARIES_THAT_KEEP_STATE = ("serve", "doctor", "train", "evaluate", "learn")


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


def _settings(kind, folder, *inputs, **settings):
    paths = [each for each in inputs if isinstance(each, Path)]
    if documents := [each for each in inputs if isinstance(each, dict)]:
        paths.append(write_cases(folder, *documents))
    out = folder / f"run-{len(list(folder.glob('run-*')))}"
    return kind(inputs=list(map(str, paths)), **{"jobs": 1, "out": str(out), **settings})


def run(kind, folder, *inputs, **settings):
    """Inputs are paths or case files' contents."""
    return RunFolder(Path(run_plainly(_settings(kind, folder, *inputs, **settings))))


def work_on(job):
    PIPELINES[job.settings.flow](job, Tasks())


def _first_result(settings):
    """The run is left unfinished: its database and reports take longer than most cases do."""
    with open_run(settings, Vault()) as batch:
        work_on(batch.jobs[0])
        return batch.jobs[0].folder.result()


def explain(folder, case, **settings):
    return _first_result(_settings(ExplainSettings, folder, case, **settings))


def repair(folder, case, **settings):
    return _first_result(_settings(RepairSettings, folder, case, **settings))


def replay(folder, case, **settings):
    return _first_result(_settings(ReplaySettings, folder, case, **settings))


def cli(*arguments, env=None, cwd=None, **options):
    """Run a command. It gets a process of its own only if it needs one, since a start is slow."""
    words = [*map(str, arguments)]
    command = next(iter(words), None)
    starts_prefect = command in _FLOWS and {"--no-prefect", "--dry-run"}.isdisjoint(words)
    if env or options or starts_prefect or command in _WITH_LIBRARIES_THAT_KEEP_STATE:
        return cli_process(*words, env=env, cwd=cwd, **options)
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), write_through=True) for _ in range(2))
    (log := logging.getLogger("spanmend")).addHandler(handler := logging.StreamHandler(stderr))
    try:
        with chdir(cwd or "."), redirect_stdout(stdout), redirect_stderr(stderr):
            status = app.run(words)
    finally:
        log.removeHandler(handler)
    printed = (stream.buffer.getvalue().decode() for stream in (stdout, stderr))
    return _without_progress(subprocess.CompletedProcess(words, status, *printed))


def cli_process(*arguments, env=None, **options):
    ran = subprocess.run(
        [SPANMEND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        timeout=280,
        **options,
    )
    return _without_progress(ran)


def _without_progress(ran):
    """Whether a command is slow enough to print any depends on the machine."""
    ran.stderr = re.sub(r"(?m)^\[\d+:\d\d\] .*\n", "", ran.stderr)
    return ran


def files_with(made, *secrets):
    files = [path for path in made.path.rglob("*") if path.is_file()]
    return [path.name for path in files if any(s.encode() in path.read_bytes() for s in secrets)]


def is_really(variable, secret):
    """A command that passes only with the true value, and does not hold it."""
    digest = hashlib.sha256(secret.encode()).hexdigest()
    return f'printf %s "{variable}" | sha256sum | grep -q {digest}'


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
