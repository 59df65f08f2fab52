"""The commands that make a run."""

import os
from collections.abc import Mapping
from pathlib import Path
from shlex import join
from typing import Any

from spanmend.cli import terminal
from spanmend.cli.config import fill_settings
from spanmend.demo import demo_cases
from spanmend.records.folder import RunFolder
from spanmend.reports.case_view import view_case
from spanmend.reports.run_report import read_tables, share
from spanmend.runs.opening import refuse_early
from spanmend.runs.settings import RepairSettings, ReplaySettings
from spanmend.sql.database import open_database

_CASES_LISTED = 20
_CASES_TO_LIST = f"""
SELECT id, ended, finding FROM cases
WHERE ended IN ('error', 'diverged', 'flaky_check')
    OR (SELECT count(*) FROM cases) <= {_CASES_LISTED}
ORDER BY ended <> 'error', id LIMIT {_CASES_LISTED}
"""


def run_flow(kind: type[ReplaySettings], flags: Mapping[str, Any]) -> int:
    """Returns the exit status."""
    run = _run(fill_settings(kind, flags), plainly=flags["no_prefect"])
    with open_database(run) as database:
        if listed := database.rows(_CASES_TO_LIST):
            terminal.print_table(("case", "ended", "finding"), ([*r.values()] for r in listed))
            terminal.say()
    return _summarise(run)


def run_demo(flags: Mapping[str, Any]) -> int:
    settings = fill_settings(RepairSettings, {**flags, "inputs": demo_cases()})
    run = _run(settings, plainly=flags["no_prefect"])
    terminal.say("These runs are examples written for the demo, not runs of a model.\n")
    for folder in run.case_folders():
        terminal.print_case(view_case(folder.case(), folder.result()), facts=False)
        terminal.say()
    return _summarise(run)


def _run(settings: ReplaySettings, *, plainly: bool) -> RunFolder:
    with terminal.progress_bar(settings.flow):
        if plainly:
            from spanmend.flows.plain import run_plainly

            return RunFolder(Path(run_plainly(settings)))
        refuse_early(settings)
        # Read when Prefect is imported, here and in the workers. Its logs still reach the server.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        from spanmend.flows.cases import repair, replay
        from spanmend.flows.server import prefect_server

        with prefect_server():
            path = repair(settings) if isinstance(settings, RepairSettings) else replay(settings)
        return RunFolder(Path(path))


def _summarise(run: RunFolder) -> int:
    tables = read_tables(run)
    terminal.print_table(("ended", "cases"), ([*row.values()] for row in tables["endings"]))
    terminal.say()
    terminal.print_table(
        ("rate", "cases", "of", "share", "left out"),
        (
            (
                row["rate"],
                row["numerator"],
                row["denominator"],
                share(row["share"]),
                row["left_out"],
            )
            for row in tables["rates"]
        ),
    )
    path = run.path.relative_to(here) if run.path.is_relative_to(here := Path.cwd()) else run.path
    terminal.say(f"\nReport: {path / 'report.html'}")
    terminal.say(f"A case: {join(['spanmend', 'show', str(path), 'CASE'])}")
    rejected = run.manifest().rejected
    for problem in rejected:
        terminal.complain(problem)
    if rejected:
        return 2
    return 3 if any(row["ended"] == "error" for row in tables["endings"]) else 0
