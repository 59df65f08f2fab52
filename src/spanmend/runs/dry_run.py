"""What a run would do. No step runs, no model is asked, and nothing is left behind."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass

from spanmend.cases.case import Case
from spanmend.errors import EnvironmentFailure
from spanmend.execution.opening import open_case
from spanmend.fixing.failure import choose_target
from spanmend.runs.opening import open_run
from spanmend.settings.flows import (
    ExplainSettings,
    FixSettings,
    RepairSettings,
    RunSettings,
    Settings,
)
from spanmend.stages.exclusions import OUTSIDE_THE_SAMPLE
from spanmend.stages.job import Job
from spanmend.text import count


@dataclass(frozen=True)
class DryRun:
    cases: list[tuple[str, str]]
    """Each id, with what would be done."""
    rejected: tuple[str, ...]


def plan_run(settings: Settings) -> DryRun:
    with (
        tempfile.TemporaryDirectory() as folder,
        open_run(settings.model_copy(update={"out": folder}), vault=None) as batch,
    ):
        cases = [(job.case_id, _intention(job, job.folder.case())) for job in batch.jobs]
        cases += [(id, f"left out by --{setting}") for id, setting in batch.left_out.items()]
        return DryRun(cases, batch.run.manifest().rejected)


def _intention(job: Job, case: Case) -> str:
    settings = job.settings
    if job.excluded:
        return f"excluded: {job.excluded}"
    if isinstance(settings, RunSettings):
        return f"work on the goal for up to {count(settings.max_steps, 'step')}"
    if isinstance(settings, RepairSettings) and settings.regenerates:
        if not job.sampled:
            return f"excluded: {OUTSIDE_THE_SAMPLE}"
        return f"replay, and if it fails let the {settings.policy} go on from its prefixes"
    if isinstance(settings, RepairSettings):
        names = [name for name in settings.proposers if job.sampled or name != "model"]
        return _beyond_repair(job, case) or f"replay, and if it fails search with {','.join(names)}"
    if isinstance(settings, ExplainSettings):
        return _beyond_repair(job, case) or "replay, and if it fails explain why"
    if not isinstance(settings, FixSettings):
        return f"replay {count(len(case.steps), 'step')}"
    target = choose_target(case, settings.at)
    reproduce = f"reproduce step {target.step}" if target else "reproduce the first step that fails"
    if not settings.attempts or not job.sampled:
        return f"only {reproduce}{'' if job.sampled else ': outside the sample'}"
    return (
        _beyond_repair(job, case)
        or f"{reproduce}, then up to {count(settings.attempts, 'attempt')}"
    )


def _beyond_repair(job: Job, case: Case) -> str | None:
    if not case.environment.takes_check:
        options = job.settings.execution_options(job.settings)
        with suppress(EnvironmentFailure), open_case(case, options, job.redactor()) as replayer:
            if reason := replayer.environment.beyond_repair():
                return f"excluded: {reason}"
    return None
