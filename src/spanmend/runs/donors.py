"""Which of a run's cases can lend their steps to which."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from operator import methodcaller

from spanmend.base import digest_of
from spanmend.cases.case import Case
from spanmend.errors import EnvironmentFailure
from spanmend.execution.opening import open_case
from spanmend.proposers.protocol import Donor
from spanmend.records.donors import OF_A_DONOR, Donors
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
        lenders = [(job, donor) for job in group if (donor := _as_donor(job))]
        secrets = {
            e.id: own for job, e in lenders if e.outputs and (own := _secrets_of_its_own(job))
        }
        files: dict[str, str] = {}
        for job in group if lenders else ():
            its = {value.get_secret_value(): name for name, value in job.secrets.items()}
            shared = {id: {n: its.get(v) for n, v in own.items()} for id, own in secrets.items()}
            if (key := str(shared)) not in files:
                lent = _lent([donor for _, donor in lenders], shared).model_dump_json().encode()
                files[key] = run.add_input(methodcaller("write", lent)).name
            names[job.case_id] = files[key]
    return names


def _task_and_start(case: Case) -> str:
    """Where a case states no task, its check is all that says what the task was."""
    task = case.environment.task_key or case.task or (case.check.command if case.check else None)
    return digest_of([task, case.environment.kind, case.environment.start_state()])


def _as_donor(job: Job) -> Donor | None:
    """A donor passed, as recorded or by a replay. Only one of tool calls may hold secrets."""
    case = job.folder.case()
    may_vary = "tool_call" in case.environment.action_kinds and not case.environment.in_memory
    is_whole = (case.re_executable or may_vary) and not needs_a_file(case)
    if case.excluded or not is_whole or case.outcome == "failed":
        return None
    if not (case.outcome or _passes(job, case)):
        return None
    if not may_vary:
        return Donor(id=case.id, actions=case.actions)
    outputs = tuple(None if step.exit_code else step.output for step in case.steps)
    return Donor(id=case.id, actions=case.actions, outputs=outputs)


def _secrets_of_its_own(job: Job) -> dict[str, str]:
    """Give those that its calls hold, such as a password. A token that a tool made is not among
    them, since it is made anew in another run, where it has a twin."""
    given, own = set[str](), set[str]()
    for step in job.folder.case().steps:
        own.update({*PLACEHOLDER.findall(step.action.key)} - given)
        given.update(PLACEHOLDER.findall(step.output or ""))
    known = job.redactor().secrets
    return {name: known.get(name, "") for name in sorted(own)}


def _lent(donors: Sequence[Donor], shared: Mapping[str, Mapping[str, str | None]]) -> Donors:
    """`shared` gives, for each donor's own secrets, their names in the case that borrows."""
    withheld = tuple(each.id for each in donors if None in shared.get(each.id, {}).values())
    usable = (_renamed(each, shared.get(each.id, {})) for each in donors if each.id not in withheld)
    return Donors(donors=(*usable,), withheld=withheld)


def _renamed(donor: Donor, names: Mapping[str, str | None]) -> Donor:
    """Another case has the same placeholders for other secrets."""
    if not donor.outputs:
        return donor
    text = PLACEHOLDER.sub(
        lambda found: f"[secret:{names.get(found[1]) or OF_A_DONOR + found[1]}]",
        donor.model_dump_json(),
    )
    return Donor.model_validate_json(text)


def _passes(job: Job, case: Case) -> bool:
    options = job.settings.execution_options(job.settings)
    try:
        with open_case(case, options, job.redactor()) as replayer:
            return replayer.judges and replayer.replay(case.actions, recheck=False).passed
    except EnvironmentFailure:  # the case itself will end in this error
        return False
