"""Which of a run's cases can lend their steps to which."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from operator import methodcaller

from pydantic import TypeAdapter

from spanmend.base import digest_of
from spanmend.cases.case import Case
from spanmend.errors import EnvironmentFailure
from spanmend.proposers.protocol import Donor
from spanmend.records.folder import RunFolder
from spanmend.redaction.environment import RedactingEnvironment
from spanmend.runs.job import Job
from spanmend.search.player import Player

_DONORS = TypeAdapter(tuple[Donor, ...])


def store_donors(jobs: Sequence[Job]) -> list[Job]:
    """The jobs again, each naming its file of donors among the run's inputs, if it has any."""
    run = RunFolder(jobs[0].run)
    groups = defaultdict(list)
    for job in sorted(jobs, key=lambda job: job.case_id):
        groups[_task_and_start(job.folder.case())].append(job)
    names: dict[str, str] = {}
    for group in (group for group in groups.values() if len(group) > 1):
        if donors := tuple(filter(None, map(_as_donor, group))):
            stored = run.add_input(methodcaller("write", _DONORS.dump_json(donors)))
            names.update({job.case_id: stored.name for job in group})
    return [job.model_copy(update={"donors": names.get(job.case_id)}) for job in jobs]


def load_donors(run: RunFolder, name: str | None, case_id: str) -> tuple[Donor, ...]:
    if name is None:
        return ()
    donors = _DONORS.validate_json(run.input_named(name).read_bytes())
    return tuple(donor for donor in donors if donor.id != case_id)


def _task_and_start(case: Case) -> str:
    """Where a case states no task, its check is all that says what the task was."""
    task = case.task or (case.check.command if case.check else None)
    return digest_of([task, case.environment.kind, case.environment.start_state()])


def _as_donor(job: Job) -> Donor | None:
    """It passed, as recorded or else by a replay, and its actions hold no secret of its own."""
    case = job.folder.case()
    if case.excluded or not case.re_executable or case.outcome == "failed":
        return None
    return Donor(id=case.id, actions=case.actions) if case.outcome or _passes(job, case) else None


def _passes(job: Job, case: Case) -> bool:
    options = job.settings.sandbox_options()
    try:
        with closing(RedactingEnvironment(case, options, job.redactor())) as environment:
            player = Player(environment, on_check=lambda verdict: None)
            return environment.can_judge and player.play(player.start(), case.actions).passed
    except EnvironmentFailure:  # the case itself will end in this error
        return False
