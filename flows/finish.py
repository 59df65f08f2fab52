"""The end of every flow."""

from collections.abc import Callable

from spanmend.errors import SpanmendError
from spanmend.records.folder import RunFolder
from spanmend.records.seal import seal_run
from spanmend.reports.run_report import write_reports
from spanmend.runs.closing import close_run
from spanmend.runs.job import Batch
from spanmend.runs.vault import Vault
from spanmend.studies.running import Study, close_study


def finish(batch: Batch, vault: Vault, show: Callable[[RunFolder], None] = lambda run: None) -> str:
    """Returns the run folder. A run that was stopped is sealed and shown too, and then fails."""
    run = batch.run
    if batch.complete:
        show(run)
        return str(run.path)
    close_run(batch, vault)
    write_reports(run)
    seal_run(run, vault.signing_key(batch.settings))
    show(run)
    if stopped := run.manifest().stopped:
        raise SpanmendError(
            f"{stopped}\nThe run stopped there; {run.path} holds what was done, and can be resumed."
        )
    return str(run.path)


def finish_study(study: Study, vault: Vault) -> str:
    close_study(study.run)
    write_reports(study.run)
    seal_run(study.run, vault.signing_key(study.settings))
    return str(study.run.path)
