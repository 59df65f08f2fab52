"""What a flow run shows in Prefect's UI. The run folder is the truth, so none of it fails a run."""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache
from pathlib import Path
from typing import Any, cast
from uuid import UUID

from httpx import HTTPError
from jinja2 import ChoiceLoader, Environment, PackageLoader
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)
from prefect.context import get_run_context
from prefect.exceptions import MissingContextError
from prefect.logging import get_run_logger
from prefect.runtime import flow_run

from spanmend import progress
from spanmend.flows.report_links import TICKETS, address_of
from spanmend.records.folder import RunFolder
from spanmend.reports.case_view import view_case
from spanmend.reports.rendering import markup_templates
from spanmend.reports.run_report import WORTH_READING_FIRST
from spanmend.reports.tables import read_tables, tabulate
from spanmend.sql.database import open_database
from spanmend.text import clip, fenced, markdown, printable

MOST_ROWS = 200
_LONGEST_LINE, _LONGEST_ARTIFACT, _CASES_AT_LENGTH = 1000, 300_000, 5
_SECONDS_BETWEEN_UPDATES = 2
_SECONDS_FOR_THE_LAST = 5
_FINDINGS = f"""
SELECT id, ended, finding FROM cases ORDER BY {WORTH_READING_FIRST} LIMIT {MOST_ROWS}
"""
_WORTH_AN_ARTIFACT = f"""
SELECT id FROM cases WHERE start IS NOT NULL OR id IN (SELECT case_id FROM causes)
ORDER BY id LIMIT {_CASES_AT_LENGTH}
"""


def render(template: str, **context: object) -> str:
    return _templates().get_template(f"{template}.md.jinja").render(listing=_listing, **context)


def show(template: str, about: str, key: str = "", **context: object) -> None:
    with _never_failing():
        text = render(template, **context)
        if len(text) > _LONGEST_ARTIFACT:  # a tail would lack the fence that keeps it text
            text = text[:_LONGEST_ARTIFACT].rpartition("\n")[0] + "\n[The report has the rest.]"
        create_markdown_artifact(text, _key(key or template), about)


def show_run(run: RunFolder) -> None:
    with _never_failing():
        tables = [tabulate(view, rows) for view, rows in read_tables(run).items() if rows]
        manifest = run.manifest()
        show(
            "summary",
            "How the cases ended, and the rates.",
            tables=tables,
            problems=manifest.rejected + manifest.skipped,
        )
        if manifest.definition.cases:
            _show_findings(run, len(manifest.definition.cases))
    show_report(run.path / "report.html")


def show_report(report: Path) -> None:
    """A browser follows no link from a site to a file, so only our own server can give a link."""
    address = None
    with suppress(HTTPError, MissingContextError):
        server = get_run_context().client
        server.request("GET", cast(Any, TICKETS), params={"path": str(report.resolve())})
        address = address_of(report)
    host = socket.gethostname()
    show("report", "The full report.", address=address, path=report.absolute(), host=host)


def _show_findings(run: RunFolder, cases: int) -> None:
    with open_database(run) as database:
        rows, at_length = database.rows(_FINDINGS), database.rows(_WORTH_AN_ARTIFACT)
    show("findings", "Each case's ending, and its finding or reason.", rows=rows, cases=cases)
    for number, row in enumerate(at_length, 1):
        view = view_case(run.case_folder(row["id"]))
        show("finding", f"{markdown(view.id[:100])}, with its diffs.", f"case-{number}", case=view)


@cache
def _templates() -> Environment:
    packages = [PackageLoader(f"spanmend.{name}") for name in ("flows", "reports")]
    return markup_templates().overlay(loader=ChoiceLoader(packages), cache_size=0)


@contextmanager
def showing_progress(of: str) -> Iterator[None]:
    """From a thread of its own, so that a busy server holds up no case."""
    bar, outer = _Bar(of), progress.current_watcher()

    def watch(done: int, total: int) -> None:
        bar.count = done, total
        outer(done, total)

    thread = threading.Thread(target=copy_context().run, args=(bar.keep_up,), daemon=True)
    thread.start()
    try:
        with progress.watched_by(watch):
            yield
        bar.count = bar.count or (0, 0)
    finally:
        bar.ended.set()
        thread.join(_SECONDS_FOR_THE_LAST)


class _Bar:
    def __init__(self, of: str) -> None:
        self.count: tuple[int, int] | None = None
        self.ended = threading.Event()
        self._of = of
        self._id: UUID | None = None

    def keep_up(self) -> None:
        shown, last = None, False
        while not last:
            last = self.ended.wait(_SECONDS_BETWEEN_UPDATES)
            if (count := self.count) and count != shown:
                with _never_failing():
                    self._send(*count)
                    shown = count

    def _send(self, done: int, total: int) -> None:
        percent, words = 100 * done / total if total else 100, f"{done} of {total} {self._of}"
        if self._id:
            update_progress_artifact(self._id, percent, words)
        else:
            made = create_progress_artifact(percent, _key("progress"), words)
            assert isinstance(made, UUID)
            self._id = made


def _listing(lines: Sequence[object]) -> str:
    shown = [clip(printable(line), _LONGEST_LINE) for line in lines[:MOST_ROWS]]
    more = [f"and {len(lines) - MOST_ROWS} more"] if len(lines) > MOST_ROWS else []
    return fenced("\n".join(shown + more), "text")


def _key(name: str) -> str:
    """The UI keeps a history for each key."""
    return f"{flow_run.flow_name}-{name}"


@contextmanager
def _never_failing() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        get_run_logger().warning("An artifact could not be shown: %s", error)
