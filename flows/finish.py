"""The end of every flow."""

from collections.abc import Callable

from spanmend.activity import doing
from spanmend.errors import SpanmendError
from spanmend.records.folder import RunFolder
from spanmend.records.seal import seal_run
from spanmend.reports.run_report import write_reports
from spanmend.runs.closing import close_run
from spanmend.runs.holding import Batch
from spanmend.runs.sharing import Work
from spanmend.settings.common import OutputSettings
from spanmend.settings.vault import Vault


def finish(
    batch: Batch[OutputSettings, Work],
    vault: Vault,
    show: Callable[[RunFolder], None] = lambda run: None,
) -> str:
    """Close, report and seal a run, and return its folder. One that was stopped then fails."""
    run = batch.run
    if batch.complete:
        show(run)
        return str(run.path)
    with doing("writing the report"):
        close_run(batch, vault)
        write_reports(run)
        seal_run(run, vault.signing_key(batch.settings))
    show(run)
    if stopped := run.manifest().stopped:
        raise SpanmendError(
            f"{stopped}\nThe run stopped there; {run.path} holds what was done, and can be resumed."
        )
    return str(run.path)
