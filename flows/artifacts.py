"""What a flow run shows in Prefect's UI. The run folder is the truth, so none of it fails a run."""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from uuid import UUID

from jinja2 import PackageLoader
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)
from prefect.logging import get_run_logger
from prefect.runtime import flow_run

from spanmend import progress
from spanmend.records.folder import RunFolder
from spanmend.reports.rendering import markup_templates
from spanmend.reports.tables import read_tables, tabulate
from spanmend.text import clip, fenced, printable

MOST_ROWS = 200
_LONGEST_LINE = 1000
_SECONDS_BETWEEN_UPDATES = 2
_SECONDS_FOR_THE_LAST = 5


def render(template: str, **context: object) -> str:
    templates = markup_templates().overlay(loader=PackageLoader("spanmend.flows"), cache_size=0)
    return templates.get_template(f"{template}.md.jinja").render(listing=_listing, **context)


def show(template: str, about: str, **context: object) -> None:
    with _never_failing():
        create_markdown_artifact(render(template, **context), _key(template), about)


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
    show_location(run.path / "report.html")


def show_location(report: Path) -> None:
    """As text, since a browser follows no link from a site to a file."""
    show("report", "Where the full report is.", path=report.absolute(), host=socket.gethostname())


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
