"""Which of a run's cases can lend their steps to which."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import methodcaller

from spanmend.base import digest_of
from spanmend.cases.case import Case
from spanmend.errors import EnvironmentFailure
from spanmend.execution.opening import open_case
from spanmend.proposers.protocol import Donor
from spanmend.records.donors import Donors
from spanmend.records.folder import RunFolder
from spanmend.redaction.redactor import PLACEHOLDER, needs_a_file
from spanmend.settings.flows import ExplainSettings, RepairSettings, Settings
from spanmend.stages.job import Job


def wants_donors(settings: Settings) -> bool:
    if isinstance(settings, RepairSettings):
        return "donor" in settings.proposers
    return isinstance(settings, ExplainSettings)


def store_donors(jobs: Sequence[Job], ids: Collection[str]) -> dict[str, str]:
    """Store the donors of these cases among the run's inputs, and return each file's name."""
    ids = set(ids)
    run = RunFolder(jobs[0].run)
    groups = defaultdict(list)
    for job in sorted(jobs, key=lambda job: job.case_id):
        groups[_task_and_start(job.folder.case())].append(job)
    names: dict[str, str] = {}
    for group in (group for group in groups.values() if len(group) > 1):
        if ids.isdisjoint(job.case_id for job in group):
            continue
        if donors := tuple(filter(None, map(_as_donor, group))):
            stored = run.add_input(
                methodcaller("write", Donors(donors=donors).model_dump_json().encode())
            )
            names.update({job.case_id: stored.name for job in group})
    return names


def _task_and_start(case: Case) -> str:
    """Where a case states no task, its check is all that says what the task was."""
    task = case.environment.task_key or case.task or (case.check.command if case.check else None)
    return digest_of([task, case.environment.kind, case.environment.start_state()])


def _as_donor(job: Job) -> Donor | None:
    """A donor passed, as recorded or by a replay, and its actions hold no secret of its own."""
    case = job.folder.case()
    may_vary = "tool_call" in case.environment.action_kinds and not case.environment.in_memory
    has_no_secret = case.re_executable or (may_vary and _takes_only_secrets_that_it_is_given(case))
    if case.excluded or not has_no_secret or needs_a_file(case) or case.outcome == "failed":
        return None
    if not (case.outcome or _passes(job, case)):
        return None
    outputs = tuple(None if step.exit_code else step.output for step in case.steps)
    if not may_vary:
        return Donor(id=case.id, actions=case.actions)
    donor = Donor(id=case.id, actions=case.actions, outputs=outputs)
    # Another case has the same placeholders for its own secrets.
    return Donor.model_validate_json(PLACEHOLDER.sub(r"[secret:donor-\1]", donor.model_dump_json()))


def _takes_only_secrets_that_it_is_given(case: Case) -> bool:
    """A token that a tool made is made anew in another run, where it has a twin."""
    given = set[str]()
    for step in case.steps:
        if not given.issuperset(PLACEHOLDER.findall(step.action.key)):
            return False
        given.update(PLACEHOLDER.findall(step.output or ""))
    return True


def _passes(job: Job, case: Case) -> bool:
    options = job.settings.execution_options(job.settings)
    try:
        with open_case(case, options, job.redactor()) as replayer:
            return replayer.judges and replayer.replay(case.actions, recheck=False).passed
    except EnvironmentFailure:  # the case itself will end in this error
        return False
