"""Sealed runs, and their failures set up to be executed again."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from spanmend.base import digest_of
from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.files import file_digest
from spanmend.learning.settings import Grants
from spanmend.records.case_folder import RECORD
from spanmend.records.folder import RunFolder
from spanmend.records.intact import require_intact
from spanmend.runs.reopening import failing_again
from spanmend.runs.settings import RepairSettings
from spanmend.runs.supplied import redactor_for
from spanmend.search.bench import Bench


@dataclass(frozen=True)
class Source:
    run: RunFolder
    record: str
    searched: RepairSettings

    @classmethod
    def verified(cls, path: Path) -> Self:
        run = RunFolder.existing(path.resolve())
        if not (run.path / RECORD).is_file():
            raise InputError(f"{path}: the run has not finished, so it is not sealed")
        found = require_intact(run)
        if faults := found.governance + found.ground_truth:
            raise InputError(f"{faults[0]}. Only a run whose seals verify is learnt from")
        definition = run.manifest().definition
        if definition.flow not in ("repair", "study"):
            raise InputError(f"{path} is a run of {definition.flow}, not of repair, and no study")
        searched = RepairSettings.of_a_run(definition.settings)
        return cls(run, file_digest(run.path / RECORD), searched)

    def bench(self, case: Case, grants: Grants) -> AbstractContextManager[Bench]:
        redactor = redactor_for(case, grants)
        return failing_again(case, self.searched, grants.sandbox_options(), redactor)


def task_digests(case: Case) -> tuple[str, ...]:
    """The first decides the split. The last knows a task again that has lost or changed its id."""
    kind, text = case.environment.kind, case.task or (case.check and case.check.command)
    by_content = digest_of([kind, text or None, case.environment.start_state()])[:16]
    return (digest_of([kind, case.task_id])[:16], by_content) if case.task_id else (by_content,)
