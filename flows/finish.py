"""The end of every flow."""

from collections.abc import Sequence

from spanmend.errors import SpanmendError
from spanmend.records.seal import seal_run
from spanmend.reports.run_report import write_reports
from spanmend.runs.closing import close_run
from spanmend.runs.job import Job
from spanmend.runs.vault import Vault


def finish(jobs: Sequence[Job], vault: Vault) -> str:
    """Returns the run folder. A run that was stopped is sealed too, and then fails."""
    run = close_run(jobs, vault)
    write_reports(run)
    seal_run(run, vault.signing_key(jobs[0].settings))
    if stopped := run.manifest().stopped:
        raise SpanmendError(f"{stopped}\nThe run stopped there; {run.path} holds what was done.")
    return str(run.path)
