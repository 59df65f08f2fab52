"""The end of every flow."""

from collections.abc import Sequence

from spanmend.errors import SpanmendError
from spanmend.reports.run_report import write_reports
from spanmend.runs.closing import close_run
from spanmend.runs.job import Job


def finish(jobs: Sequence[Job]) -> str:
    """Returns the run folder. A run that was stopped is closed too, and then fails."""
    run = close_run(jobs)
    write_reports(run)
    if stopped := run.manifest().stopped:
        raise SpanmendError(f"{stopped}\nThe run stopped there; {run.path} holds what was done.")
    return str(run.path)
