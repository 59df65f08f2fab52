"""Sealed runs, and their failures set up to be executed again."""

from pathlib import Path

from spanmend.base import digest_of
from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.files import file_digest
from spanmend.records.case_folder import RECORD
from spanmend.records.folder import RunFolder
from spanmend.records.intact import require_intact
from spanmend.reexecution.reopening import SealedRun
from spanmend.settings.common import SandboxSettings


class SourceRun(SealedRun):
    """A finished run of `repair`, or a study, whose seals verify."""

    def __init__(self, path: Path, grants: SandboxSettings) -> None:
        run = RunFolder.existing(path.resolve())
        if not (run.path / RECORD).is_file():
            raise InputError(f"{path}: the run has not finished, so it is not sealed")
        found = require_intact(run)
        if faults := found.governance + found.ground_truth:
            raise InputError(f"{faults[0]}. Only a run whose seals verify is learnt from")
        if (flow := run.manifest().definition.flow) not in ("repair", "study"):
            raise InputError(f"{path} is a run of {flow}, not of repair, and no study")
        super().__init__(run, grants)
        self.record = file_digest(run.path / RECORD)


def task_digests(case: Case) -> tuple[str, ...]:
    """The first decides the split. The last knows a task again that has lost or changed its id."""
    kind, text = case.environment.kind, case.task or (case.check and case.check.command)
    by_content = digest_of([kind, text or None, case.environment.start_state()])[:16]
    return (
        (digest_of([kind, case.task_id])[:16], by_content)
        if case.task_id and "task_id" not in case.labels
        else (by_content,)
    )
