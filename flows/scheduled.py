"""The flows that `serve` runs on a schedule."""

from pathlib import Path
from typing import Any

from prefect.states import Completed

from spanmend.blocks.named import VAULT, run_store, with_blocks, with_sandbox_block
from spanmend.files import write_text
from spanmend.flows import artifacts
from spanmend.flows.flow_runs import WITH_PROBLEMS, announced, conclude, flow_runs_start
from spanmend.flows.parameters import flow
from spanmend.flows.pipelines import PIPELINES
from spanmend.flows.submitting import case_workers
from spanmend.runs.opening import open_run
from spanmend.schedules.corpus import compare_with_previous, for_today
from spanmend.schedules.inbox import look_into, open_night
from spanmend.schedules.series import NothingToDo, held_series
from spanmend.schedules.settings import (
    CorpusSettings,
    ExplainInboxSettings,
    InboxSettings,
    RepairInboxSettings,
)


@flow(name="explain-inbox")
def explain_inbox(settings: ExplainInboxSettings) -> Any:
    """Explain the logs that are new in an inbox. Returns the run folder."""
    return _work_on_inbox(settings, "explain-inbox")


@flow(name="repair-inbox")
def repair_inbox(settings: RepairInboxSettings) -> Any:
    """Repair the logs that are new in an inbox. Returns the run folder."""
    return _work_on_inbox(settings, "inbox")


@flow(name="replay-corpus")
def replay_corpus(settings: CorpusSettings) -> Any:
    """Replay a corpus, and say which cases changed since last time. Returns the run folder."""
    start = flow_runs_start()
    try:
        with held_series(Path(settings.out or run_store(settings) / "corpus"), start) as series:
            today = announced(open_run(with_blocks(for_today(settings, series)), VAULT))
            with case_workers(settings.dask) as submit, today as batch:
                submit(PIPELINES[batch.settings.flow], batch.jobs)
                state = conclude(batch)
            changes = compare_with_previous(batch.run, series)
            whole = artifacts.render("changes", changes=changes, most=None)
            write_text(batch.run.path / "changes.md", whole)
            about = "What changed since the last run."
            artifacts.show("changes", about, changes=changes, most=artifacts.MOST_ROWS)
            if changes.previous:
                state.message = f"{state.message} {changes.changed} changed since the last run."
            return state
    except NothingToDo as why:
        return Completed(name="Skipped", message=str(why))


def _work_on_inbox(settings: InboxSettings, folder: str) -> Any:
    start, problems = flow_runs_start(), 0
    try:
        with held_series(Path(settings.out or run_store(settings) / folder), start) as series:
            arrivals = look_into(with_sandbox_block(settings), series)
            artifacts.show("inbox", "What the inbox held.", arrivals=arrivals)
            problems = len(arrivals.problems)
            night = open_night(series, arrivals, with_blocks(settings.for_a_night()), VAULT)
            with case_workers(settings.dask) as submit, announced(night) as batch:
                submit(PIPELINES[batch.settings.flow], batch.jobs)
                state = conclude(batch, problems)
            state.message = f"{state.message} {arrivals.describe_waiting()}".strip()
            return state
    except NothingToDo as why:
        return Completed(name=WITH_PROBLEMS if problems else "Skipped", message=str(why))
