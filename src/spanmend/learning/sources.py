"""Sealed runs, and their failures set up to be executed again."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Protocol, TypeVar

from spanmend.base import digest_of
from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.files import file_digest
from spanmend.learning.files import CaseOrigin
from spanmend.records.case_folder import RECORD
from spanmend.records.folder import RunFolder
from spanmend.records.intact import require_intact
from spanmend.records.measures import Split
from spanmend.reexecution.reopening import SealedRun
from spanmend.settings.common import SandboxSettings


class LeftOut(Exception):
    """A case gives no line. Its message is the reason."""


class _FromATask(Protocol):
    @property
    def origin(self) -> CaseOrigin: ...

    @property
    def split(self) -> Split | None: ...


F = TypeVar("F", bound=_FromATask)


class SourceRun(SealedRun):
    """A finished run of `explain` or `repair`, or a study, whose seals verify."""

    flows: ClassVar[tuple[str, ...]] = ("explain", "repair", "study")
    otherwise: ClassVar[str] = "not of explain or repair, and no study"

    def __init__(self, path: Path, grants: SandboxSettings) -> None:
        run = RunFolder.existing(path.resolve())
        if not (run.path / RECORD).is_file():
            raise InputError(f"{path}: the run has not finished, so it is not sealed")
        found = require_intact(run)
        if faults := found.governance + found.ground_truth:
            raise InputError(f"{faults[0]}. Only a run whose seals verify is learnt from")
        if (flow := run.manifest().definition.flow) not in self.flows:
            raise InputError(f"{path} is a run of {flow}, {self.otherwise}")
        super().__init__(run, grants)
        self.record = file_digest(run.path / RECORD)
        self.has_repairs = flow != "explain"


class ExplainedRun(SourceRun):
    """A finished run of `explain` or `repair`, whose seals verify."""

    flows = ("explain", "repair")
    otherwise = "not of explain or repair"


def split_by_task(
    failures: Sequence[F], eval_share: float, left_out: Counter[str]
) -> dict[Split, list[F]]:
    """By a digest, so that more runs never move a task. A study's own split comes first."""
    chosen = {each.origin.tasks[0]: each.split for each in failures if each.split}

    def side(task: str) -> Split:
        return chosen.get(task) or ("eval" if int(task, 16) < eval_share * 16**16 else "train")

    # In no order of runs or environments, so that the first lines are a fair sample.
    mixed = sorted(failures, key=lambda each: digest_of([each.origin.case, *each.origin.tasks]))
    held_out = [each for each in mixed if side(each.origin.tasks[0]) == "eval"]
    unseen = {task for each in held_out for task in each.origin.tasks}
    train = [each for each in mixed if unseen.isdisjoint(each.origin.tasks)]
    if twins := len(mixed) - len(held_out) - len(train):
        left_out["its task is held out under another id"] = twins
    return {"train": train, "eval": held_out}


def task_digests(case: Case) -> tuple[str, ...]:
    """The first decides the split. The last knows a task again that has lost or changed its id."""
    kind, text = case.environment.kind, case.task or (case.check and case.check.command)
    by_content = digest_of([kind, text or None, case.environment.start_state()])[:16]
    id = ("task_id" not in case.labels and case.task_id) or case.environment.task_key
    return (digest_of([kind, id])[:16], by_content) if id else (by_content,)
