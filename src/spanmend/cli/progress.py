"""Show on stderr how far a command is: as a bar on a terminal, and as lines in a file or a pipe."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from spanmend.activity import Activity, read_reports, reported_to
from spanmend.progress import watched_by
from spanmend.sandboxes.scratch import scratch_folder
from spanmend.text import printable

_SECONDS_BETWEEN_LOOKS = 0.5
_SETTLED = 1
"""An activity that began fewer seconds ago says little, so the one around it is shown."""
_FIRST_LINE, _LONG, _LONGEST_SILENCE = 2, 10, 60
"""In seconds. Work that is not long, by the estimate or by the clock, prints no line."""
_MANY = 200
"""So many steps or cases make long work, however quick the first stage is."""
_ENOUGH_FOR_A_PACE, _WIDTH_OF_THE_BAR = 10, 8


@contextmanager
def printing_progress(units: str) -> Iterator[None]:
    """`units` names what the command counts off, such as `cases`."""
    with scratch_folder() as folder, reported_to(folder):
        status, ended = _Status(units, folder), threading.Event()
        console = Console(stderr=True, highlight=False)
        show = _show_a_bar if console.is_terminal else _print_lines
        thread = threading.Thread(target=show, args=(console, status, ended), daemon=True)
        thread.start()
        try:
            with watched_by(status.count):
                yield
        finally:
            ended.set()
            thread.join()


class _Status:
    def __init__(self, units: str, folder: Path) -> None:
        self._units, self._folder = units, folder
        self._batch = Activity(units)
        self._first: Activity | None = None
        """The batch as it was when something was first seen to be done."""

    def count(self, done: int, total: int) -> None:
        if not done:
            self._batch, self._first = Activity(self._units, total), None
        self._batch.done = done

    def look(self) -> tuple[str, Activity | None]:
        """Give the line to show, and the activity that says best how long there is to wait."""
        reports, batch = read_reports(self._folder), self._batch
        is_over = batch.done == batch.total
        current = _most_telling([each for each in reports if not (is_over and each[0].case)])
        if not batch.total or is_over or (batch.total == 1 and current):
            return _described(current) if current else "", current
        done = min(batch.done + sum(each[0].cases_before for each in reports), batch.total)
        paced = self._paced(replace(batch, done=done))
        line = f"{done} of {batch.total} {batch.doing} done{_time_left(paced) if paced else ''}"
        if current and time.time() - current.began > _SETTLED:
            line += f"; {_described(current)}"
        return line, paced or current

    def _paced(self, batch: Activity) -> Activity | None:
        """The first cases also load libraries, so their time is left out where others allow."""
        if not batch.done:
            return None
        first = self._first = self._first or replace(batch, began=time.time())
        if (since := batch.done - first.done) >= _ENOUGH_FOR_A_PACE:
            each = (time.time() - first.began) / since
            return replace(batch, began=time.time() - each * batch.done)
        return batch if time.time() - first.began > _SETTLED else None


def _most_telling(reports: Sequence[Sequence[Activity]]) -> Activity | None:
    """Of the process that has been busy longest, the innermost that has lasted a while."""
    if not (report := min(reports, key=lambda each: each[0].began, default=None)):
        return None
    return next((e for e in report[::-1] if time.time() - e.began > _SETTLED), report[0])


def _described(activity: Activity) -> str:
    words = ": ".join(filter(None, (activity.case, activity.doing)))
    if activity.total:
        of, left = "of at most" if activity.may_end_early else "of", _time_left(activity)
        counted = f"{words} {activity.done + 1} {of} {activity.total}"
        return f"{counted}{left} in this stage" if left else counted
    return f"{words} {activity.done + 1}" if activity.done else words


def _stamped(line: str, seconds: float) -> str:
    return f"[{seconds // 60:.0f}:{int(seconds % 60):02}] {printable(line or 'starting')}"


def _is_long(activity: Activity | None) -> bool:
    if not (activity and activity.total) or activity.may_end_early:
        return False
    left = activity.seconds_left()
    return left is not None and (left >= 2 * _LONG or activity.total >= _MANY)


def _time_left(activity: Activity) -> str:
    if (seconds := activity.seconds_left()) is None:
        return ""
    return f", {'up to' if activity.may_end_early else 'about'} {_duration(seconds)} left"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def _show_a_bar(console: Console, status: _Status, ended: threading.Event) -> None:
    began = time.monotonic()
    beside = sys.stdout.isatty()  # what is printed there meanwhile then goes above the bar
    with Live(console=console, transient=True, auto_refresh=False, redirect_stdout=beside) as live:
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            line, activity = status.look()
            total, done = (activity.total, activity.done) if activity else (None, 0)
            (row := Table.grid(padding=(0, 1))).add_row(
                ProgressBar(total, done, _WIDTH_OF_THE_BAR),
                Text(_stamped(line, time.monotonic() - began), no_wrap=True, overflow="ellipsis"),
            )
            live.update(row, refresh=True)


def _print_lines(console: Console, status: _Status, ended: threading.Event) -> None:
    """They grow rarer as the work goes on."""
    began, busy, due = time.monotonic(), 0.0, float(_FIRST_LINE)
    while not ended.wait(_SECONDS_BETWEEN_LOOKS):
        line, activity = status.look()
        taken, busy = time.monotonic() - began, busy + bool(line) * _SECONDS_BETWEEN_LOOKS
        if taken >= due and (_is_long(activity) or busy >= _LONG or taken >= 2 * _LONG):
            with suppress(OSError):
                console.print(Text(_stamped(line, taken)), soft_wrap=True)
            due = taken + min(max(_LONG, taken / 4), _LONGEST_SILENCE)
