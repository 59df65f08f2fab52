"""The flows that `serve` runs on a schedule."""

from pathlib import Path
from typing import Any

from prefect.states import Completed

from spanmend.blocks.named import VAULT, run_store, with_blocks, with_sandbox_block
from spanmend.files import write_text
from spanmend.flows import artifacts
from spanmend.flows.artifacts import show_run
from spanmend.flows.finish import finish
from spanmend.flows.parameters import flow
from spanmend.flows.pipelines import PIPELINES, repair_case
from spanmend.flows.submitting import case_workers
from spanmend.runs.opening import open_run
from spanmend.schedules.corpus import compare_with_previous, for_today
from spanmend.schedules.inbox import look_into, open_night
from spanmend.schedules.series import NothingToDo, held_series
from spanmend.schedules.settings import CorpusSettings, InboxSettings


@flow(name="repair-inbox")
def repair_inbox(settings: InboxSettings) -> Any:
    """Repair the logs that are new in an inbox. Returns the run folder."""
    try:
        with held_series(Path(settings.out or run_store(settings) / "inbox")) as series:
            arrivals = look_into(with_sandbox_block(settings), series)
            artifacts.show("inbox", "What the inbox held.", arrivals=arrivals)
            night = open_night(series, arrivals, with_blocks(settings.for_repair()), VAULT)
            with case_workers(settings.dask) as submit, night as batch:
                submit(repair_case, batch.jobs)
                return finish(batch, VAULT, show_run)
    except NothingToDo as why:
        return Completed(name="Skipped", message=str(why))


@flow(name="replay-corpus")
def replay_corpus(settings: CorpusSettings) -> Any:
    """Replay a corpus, and say which cases changed since last time. Returns the run folder."""
    try:
        with held_series(Path(settings.out or run_store(settings) / "corpus")) as series:
            today = with_blocks(for_today(settings, series))
            with case_workers(settings.dask) as submit, open_run(today, VAULT) as batch:
                submit(PIPELINES[batch.settings.flow], batch.jobs)
                finish(batch, VAULT, show_run)
            run = batch.run
            changes = compare_with_previous(run, series)
            write_text(
                run.path / "changes.md", artifacts.render("changes", changes=changes, most=None)
            )
            artifacts.show(
                "changes",
                "What changed since the last run.",
                changes=changes,
                most=artifacts.MOST_ROWS,
            )
            return str(run.path)
    except NothingToDo as why:
        return Completed(name="Skipped", message=str(why))
