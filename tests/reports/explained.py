"""Verdicts written out by hand, and small shell runs to explain."""

from datetime import datetime
from pathlib import Path

from spanmend.records.folder import RunFolder
from spanmend.records.manifest import Definition, Manifest
from spanmend.reports.verdicts import CaseVerdict, RunVerdicts
from spanmend.settings.flows import ExplainSettings
from tests.helpers import run, shell_case

_UNJUDGED = ("error", "diverged", "unfinished", "excluded", "flaky_check")


def verdict(task, result, model=None, id=None):
    """The result is `passed`, an ending that leaves a case unjudged, or a kind of failure."""
    if result in _UNJUDGED:
        return CaseVerdict(id or task, model, task, result, None, None, None)
    if result == "passed":
        return CaseVerdict(id or task, model, task, "already_passing", False, None, None)
    return CaseVerdict(id or task, model, task, "explained", True, result, result)


def verdicts(path, *cases, finished=True):
    manifest = Manifest.model_construct(
        definition=Definition(flow="explain", settings={}, prompts={}, cases={}),
        definition_hash="0" * 64,
        rejected=(),
        finished=datetime.min if finished else None,
    )
    return RunVerdicts(RunFolder(Path(path)), manifest, list(cases))


def case(task, step, model=None, **fields):
    """Its task is to make the file that is named after it."""
    made = shell_case(step, id=task, check=f"test -e {task}", reference=[f"touch {task}"], **fields)
    return {**made, "task_id": task, "model": model}


def explained(folder, name, *cases, **settings):
    return run(ExplainSettings, folder, *cases, out=str(folder / name), check_runs=1, **settings)
