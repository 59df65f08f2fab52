"""CodeTraceBench's manifests: each row names a run, and the steps in it labelled incorrect."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.importers.harnesses.codetracebench_files import RunFiles, first_of
from spanmend.importers.harnesses.codetracebench_runs import BenchmarkRun, mark_of, read_run
from spanmend.importers.protocol import Log, Part, Rejected
from spanmend.importers.recording import or_rejected, whole_text


class _Quotation(Part):
    path: str | None = None
    content: str | None = None

    @property
    def mark(self) -> Hashable:
        if episode := re.search(r"(episode-\d{1,9})/response\.txt", self.path or ""):
            return episode[1]
        try:
            return mark_of(json.loads((self.content or "").rstrip().removesuffix(",")))
        except (ValueError, RecursionError):
            return None


class _Labelled(Part):
    step_id: int
    action_ref: _Quotation | None = None


class _Stage(Part):
    incorrect_step_ids: list[int] | None = None
    steps: list[_Labelled] | None = None


def _unquoted(stages: Any) -> Any:
    """Rows that were exported from the Parquet files hold their lists as JSON text."""
    return (json.loads(stages) if isinstance(stages, str) and stages else stages) or []


class _Row(Part):
    traj_id: str = Field(min_length=1)
    task_name: str | None = None
    solved: bool | None = None
    step_count: int | None = None
    incorrect_stages: Annotated[tuple[_Stage, ...], BeforeValidator(_unquoted)] = ()
    artifact_path: str | None = None
    source_relpath: str | None = None


class CodeTraceBench:
    def recognises(self, document: Any) -> bool:
        row = document[0] if isinstance(document, list) and document else document
        return (
            isinstance(row, dict)
            and "traj_id" in row
            and ("incorrect_stages" in row or "artifact_path" in row)
        )

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        if isinstance(log.document, dict):
            yield _case(log, log.document)
            return
        for number, row in enumerate(log.document, 1):
            yield or_rejected(f"{log.where}, row {number}", partial(_case, log, row))


def _case(log: Log, document: Any) -> Case:
    row = _Row.model_validate(document)
    id, task_id = whole_text(row.traj_id), row.task_name and whole_text(row.task_name)
    try:
        run = read_run(*_files(log, row), log, task_id)
    except InputError as error:
        raise InputError(f"{id}: {error}") from None
    labelled, warnings = _labels(row, run)
    outcome = run.case.outcome if row.solved is None else "passed" if row.solved else "failed"
    return run.case.model_copy(
        update={
            "id": id,
            "task_id": task_id or run.case.task_id,
            "outcome": outcome,
            "labelled_steps": labelled,
            "warnings": (*run.case.warnings, *warnings),
        }
    )


def _files(log: Log, row: _Row) -> tuple[RunFiles, RunFiles | None]:
    """The run's own, and CodeTracer's summary of them."""
    root = log.path.parent
    places = [f"extracted/{row.traj_id}", row.traj_id, row.artifact_path, row.source_relpath]
    files = first_of(root, filter(None, places))
    normalised = first_of(root, [f"normalized/{row.traj_id}"])
    if files is None and normalised is None:
        if "artifact_path" in row.model_fields_set and not row.artifact_path:
            raise InputError("the data set holds no steps for it; take this row out")
        archive = f"download {row.artifact_path} there, or " if row.artifact_path else ""
        raise InputError(
            f"its files are not beside the manifest; {archive}"
            f"unpack them in extracted/{row.traj_id}"
        )
    return files or RunFiles(), normalised


def _labels(row: _Row, run: BenchmarkRun) -> tuple[tuple[int, ...], list[str]]:
    """A label is placed by the turn that it quotes, or else by its number if our count of turns
    is the manifest's."""
    counted = run.numbered and row.step_count in (None, len(run.turns))
    by_number = dict(enumerate(run.turns, 1)) if counted else {}
    marks = Counter(turn.mark for turn in run.turns)
    by_mark = {turn.mark: turn for turn in run.turns if marks[turn.mark] == 1}
    by_mark.pop(None, None)
    stages = row.incorrect_stages
    labelled = (each for stage in stages for each in stage.steps or [])
    quoted = {each.step_id: each.action_ref.mark for each in labelled if each.action_ref}
    steps: set[int] = set()
    unplaced, idle = [], []
    for label in sorted({id for stage in stages for id in stage.incorrect_step_ids or []}):
        if (turn := by_mark.get(quoted.get(label)) or by_number.get(label)) is None:
            unplaced.append(str(label))
        elif not turn.steps:
            idle.append(str(label))
        else:
            steps.update(turn.steps)
    if not run.numbered:
        why = "they quote no single step, and the numbering of this agent's is not known"
    elif counted:
        why = f"the log has {len(run.turns)} turns"
    else:
        why = f"the log has {len(run.turns)} turns, and the manifest counts {row.step_count}"
    dropped = ((unplaced, why), (idle, "those turns are no steps of the replay"))
    warnings = [f"labels {', '.join(ids)} were left out: {why}" for ids, why in dropped if ids]
    return tuple(sorted(steps)), warnings
