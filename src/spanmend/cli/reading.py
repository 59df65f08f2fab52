"""The commands that read a run."""

import difflib
import json
import sys
from decimal import Decimal
from pathlib import Path

from spanmend.cli import terminal
from spanmend.errors import InputError
from spanmend.records.folder import CaseFolder, RunFolder
from spanmend.redaction.redactor import Redactor
from spanmend.reports.case_view import view_case
from spanmend.reports.run_report import write_reports
from spanmend.runs.export import as_script, repaired_case
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.sql.database import open_database


def show(run: Path, case: str, format: str) -> None:
    folder = _find_case(run, case)
    if format == "case":
        exported = repaired_case(folder).model_dump(mode="json", exclude_none=True)
        print(json.dumps(exported, indent=1))
    elif format == "script":
        sys.stdout.write(as_script(repaired_case(folder)))
    else:
        terminal.print_case(view_case(folder))


def shell(run: Path, case: str, step: int, options: SandboxOptions, secrets: list[str]) -> int:
    from spanmend.runs.explore import open_shell
    from spanmend.runs.intake import supplied_secrets

    restored = Redactor(supplied_secrets(secrets)).restore_case(_find_case(run, case).case())
    if seen := open_shell(restored, step, options):
        terminal.say(seen.output.removesuffix("\n"))
    return 0


def sql(run: Path, query: str, format: str) -> None:
    with open_database(RunFolder.existing(run)) as database:
        rows = database.rows(query)
    if format == "json":
        text = json.dumps(rows, default=lambda v: float(v) if isinstance(v, Decimal) else str(v))
        print(json.dumps(json.loads(text, parse_constant=lambda nan: None)))
    elif rows:
        terminal.print_table(list(rows[0]), ([*row.values()] for row in rows))
    else:
        terminal.say("no rows")


def report(run: Path) -> None:
    write_reports(RunFolder.existing(run))
    terminal.say(run / "report.html")


def _find_case(path: Path, wanted: str) -> CaseFolder:
    run = RunFolder.existing(path)
    ids = list(run.manifest().definition.cases)
    matches = [wanted] if wanted in ids else [each for each in ids if each.startswith(wanted)]
    if len(matches) == 1:
        return run.case_folder(matches[0])
    problem = "several cases beginning" if matches else "no case"
    near = matches or difflib.get_close_matches(wanted, ids) or ids
    raise InputError(f"{path} has {problem} {wanted!r}. It has, for example: {', '.join(near[:5])}")
