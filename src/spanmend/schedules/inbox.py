"""Work on what is new in an inbox. Each night's cases make a run of their own, so that neither a
changed log nor changed settings can conflict with what is sealed already."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from spanmend.base import Model
from spanmend.errors import InputError
from spanmend.files import read_model, write_model
from spanmend.records.folder import RunFolder
from spanmend.records.seal import is_sealed
from spanmend.runs.holding import Batch, Start
from spanmend.runs.opening import open_run
from spanmend.schedules.arrivals import Arrivals, sort_inbox
from spanmend.schedules.series import NothingToDo, Series, is_whole
from spanmend.schedules.settings import InboxSettings
from spanmend.settings.flows import Settings
from spanmend.settings.vault import Vault
from spanmend.stages.budget import THE_RUNS_CAP
from spanmend.stages.exclusions import OUTSIDE_THE_SAMPLE
from spanmend.stages.job import Job

_TAKEN = "inbox.json"


class Taken(Model):
    """What a run took from the inbox. The run's own digests are of cases without their secrets."""

    format: Literal[1] = 1
    ids: dict[str, str]
    """By fingerprint."""


def look_into(settings: InboxSettings, series: Series) -> Arrivals:
    places = defaultdict(list)
    for run in series.runs():
        plans, flow = (manifest := run.manifest()).plans, manifest.definition.flow
        if flow != settings.flow:
            raise InputError(f"out: {series.path} holds runs of {flow}; give another folder")
        for fingerprint, id in _taken_by(run).items():
            if id in plans and plans[id].wanted:  # one past the limit has its turn another night
                places[fingerprint].append((run, id))
    tries = {fingerprint: len(each) for fingerprint, each in places.items()}
    return sort_inbox(settings, tries, lambda seen: any(_is_finished(*at) for at in places[seen]))


@contextmanager
def open_night(
    series: Series, arrivals: Arrivals, settings: Settings, vault: Vault
) -> Iterator[Batch[Settings, Job]]:
    """A run that was cut short is resumed, if the settings and the new cases fit it."""
    cut_short = [run for run in series.runs()[-1:] if not is_whole(run)]
    with ExitStack() as stack, tempfile.TemporaryDirectory() as folder:
        settings = _reading_only(arrivals, settings, Path(folder, "cases.jsonl"))

        def open_at(path: Path) -> Batch[Settings, Job]:
            return stack.enter_context(
                open_run(settings.model_copy(update={"out": str(path)}), vault)
            )

        batch = None
        for run in cut_short:
            with suppress(InputError):
                batch = open_at(run.path)
        if not batch and not arrivals.new:
            raise NothingToDo(arrivals.describe_idleness())
        batch = batch or open_at(_unused_folder(series))
        Path(folder, "cases.jsonl").unlink()  # it may hold secrets, and a run may be killed
        ids = {fingerprint: case.id for fingerprint, case in arrivals.new.items()}
        write_model(batch.run.path / _TAKEN, Taken(ids=_taken_by(batch.run) | ids))
        yield batch


def _unused_folder(series: Series) -> Path:
    """A night that is retried may have a sealed run already, which stays as it is."""
    folder = series.new_folder()
    return replace(series, start=Start()).new_folder() if folder.exists() else folder


def _reading_only(arrivals: Arrivals, settings: Settings, file: Path) -> Settings:
    """The new cases are complete, and their paths were checked as they were read."""
    cases = arrivals.new.values()
    with file.open("w", encoding="utf-8") as lines:
        lines.writelines(case.model_dump_json(exclude_none=True) + "\n" for case in cases)
    paths = sorted({str(path) for case in cases for path in case.paths().values()})
    given = {"inputs": [str(file)] if cases else [], "allow_path": paths}
    python = settings.python * any(case.environment.kind != "shell" for case in cases)
    return settings.model_copy(
        update={**given, "python": python, "task": [], "files": "", "image": ""}
    )


def _taken_by(run: RunFolder) -> dict[str, str]:
    return read_model(file, Taken).ids if (file := run.path / _TAKEN).exists() else {}


def _is_finished(run: RunFolder, id: str) -> bool:
    """As for a resumed run, but that a case is not charged with the whole run's cap or sample."""
    if not is_sealed(folder := run.case_folder(id)):
        return False
    result = folder.result()
    if result.ended == "out_of_budget" and THE_RUNS_CAP in (result.reason or ""):
        return False
    if result.ended == "excluded" and result.reason == OUTSIDE_THE_SAMPLE:
        return False
    return not result.met_a_failure
