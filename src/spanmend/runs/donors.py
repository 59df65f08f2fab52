"""Which of a run's cases can lend their steps to which."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from operator import methodcaller

from pydantic import TypeAdapter

from spanmend.base import digest_of
from spanmend.cases.case import Case
from spanmend.environments.protocol import open_environment
from spanmend.errors import EnvironmentFailure
from spanmend.proposers.protocol import Donor
from spanmend.records.folder import RunFolder
from spanmend.runs.job import Job
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.search.player import Player

_DONORS = TypeAdapter(tuple[Donor, ...])


def store_donors(run: RunFolder, ids: Iterable[str], options: SandboxOptions) -> dict[str, str]:
    """For each case that has donors, the name of their file among the run's inputs."""
    groups = defaultdict(list)
    for case_id in ids:
        groups[_task_and_start(run.case_folder(case_id).case())].append(case_id)
    names = {}
    for group in groups.values():
        cases = [run.case_folder(case_id).case() for case_id in sorted(group) if len(group) > 1]
        donors = tuple(Donor(id=c.id, actions=c.actions) for c in cases if _passed(c, options))
        if donors:
            stored = run.add_input(methodcaller("write", _DONORS.dump_json(donors)))
            names.update(dict.fromkeys(group, stored.name))
    return names


def load_donors(job: Job) -> tuple[Donor, ...]:
    if not job.donors:
        return ()
    donors = _DONORS.validate_json((RunFolder(job.run).inputs / job.donors).read_bytes())
    return tuple(donor for donor in donors if donor.id != job.case_id)


def _task_and_start(case: Case) -> str:
    """Where a case states no task, its check is all that says what the task was."""
    task = case.task or (case.check.command if case.check else None)
    return digest_of([task, case.environment.kind, case.environment.start_state()])


def _passed(case: Case, options: SandboxOptions) -> bool:
    """As recorded, or else by a replay."""
    if case.excluded or case.outcome:
        return case.outcome == "passed" and not case.excluded
    try:
        with closing(open_environment(case, options)) as environment:
            player = Player(environment, on_check=lambda verdict: None)
            return environment.can_judge and player.play(player.start(), case.actions).passed
    except EnvironmentFailure:  # the case itself will end in this error
        return False
