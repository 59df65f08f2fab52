"""The commands that read a run."""

import json
import sys
from pathlib import Path

from spanmend.cli import terminal
from spanmend.cli.script import as_script
from spanmend.errors import InputError
from spanmend.records.case_folder import CaseFolder
from spanmend.records.export import repaired_case
from spanmend.records.folder import RunFolder
from spanmend.records.intact import require_intact, require_intact_case
from spanmend.records.locks import sole_writer
from spanmend.reports.case_view import view_case
from spanmend.reports.run_report import write_reports
from spanmend.reports.tables import read_tables, tabulate
from spanmend.settings.common import SandboxSettings
from spanmend.sql.database import open_database, open_together


def show(
    run: Path, case: str, format: str, grants: SandboxSettings, *, details: bool = False
) -> None:
    folder = _find_case(run, case)
    if format == "case":
        exported = repaired_case(folder).model_dump(mode="json", exclude_none=True)
        print(json.dumps(exported, indent=1))
    elif format == "json":
        terminal.print_json(folder.result().model_dump(mode="json"))
    elif format == "script":
        sys.stdout.write(as_script(repaired_case(folder), grants.sandbox_options()))
    elif format == "patch":
        terminal.print_patch(_patch_of(folder))
    else:
        terminal.print_case(view_case(folder), details=details)


def shell(run: Path, case: str, step: int, grants: SandboxSettings) -> None:
    from spanmend.cli.shell import open_shell

    if seen := open_shell(_find_case(run, case).case(), step, grants):
        terminal.say(seen.output.removesuffix("\n"))


def sql(paths: list[Path], query: str, format: str) -> None:
    runs = [RunFolder.existing(path) for path in dict.fromkeys(paths)]
    with open_database(runs[0]) if len(paths) == 1 else open_together(runs) as database:
        rows = database.rows(query)
    if format == "json":
        terminal.print_json(rows)
    elif rows:
        terminal.print_table(list(rows[0]), ([*row.values()] for row in rows))
    else:
        terminal.say("no rows")


def report(paths: list[Path], formats: list[str], out: Path | None) -> None:
    runs = [RunFolder.existing(path) for path in dict.fromkeys(paths)]
    if formats:
        if out is None and len(runs) > 1:
            raise InputError("several runs make one set of tables; say where with --out DIR")
        from spanmend.reports.paper import write_paper

        write_paper(runs, sorted({*formats}), out := out or runs[0].path / "paper")
        terminal.say(out)
        return
    if out:
        raise InputError("--out needs --format; report.html and report.md stay in the run folder")
    for run in runs:
        with sole_writer(run):
            require_intact(run)
            write_reports(run)
        terminal.say(run.path / "report.html")
    if len(runs) == 1:
        return
    tables = {run.path: read_tables(run) for run in runs}
    picks = ("pick_accuracy", "explanation_pick_accuracy")
    for view in ("endings", "rates", "fix_rates", "unit_rates", *picks, "model_use"):
        parts = {path: tabulate(view, each[view]) for path, each in tables.items()}
        if rows := [[path, *row] for path, part in parts.items() for row in part.rows]:
            terminal.say()
            terminal.print_table(["run", *parts[runs[0].path].headings], rows)


def _patch_of(folder: CaseFolder) -> bytes:
    if folder.patch_file.exists():
        return folder.patch_file.read_bytes()
    result = folder.result()
    if folder.redacted_patch_file.exists():
        raise InputError(next(each for each in result.warnings if each.startswith("the patch")))
    raise InputError(f"{result.id} ended {result.ended} with no cause, so there is no patch")


def _find_case(path: Path, wanted: str) -> CaseFolder:
    run = RunFolder.existing(path)
    require_intact_case(folder := run.cases_by_id()[run.find_case(wanted)])
    return folder
