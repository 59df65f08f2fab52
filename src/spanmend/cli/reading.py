"""The commands that read a run."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from spanmend.cli import terminal
from spanmend.cli.script import as_script
from spanmend.errors import InputError
from spanmend.records.case_folder import CaseFolder
from spanmend.records.export import repaired_case
from spanmend.records.folder import RunFolder
from spanmend.records.intact import require_intact, require_intact_case
from spanmend.records.locks import sole_writer
from spanmend.reports import gate as gates
from spanmend.reports.case_view import view_case
from spanmend.reports.output_view import tell_of_outputs
from spanmend.reports.run_report import write_reports
from spanmend.reports.tables import read_tables, tabulate
from spanmend.reports.verdicts import Opener, read_verdicts, seeks_explanations
from spanmend.settings.common import SandboxSettings
from spanmend.sql.database import open_database, open_rebuilt, open_together
from spanmend.text import count

if TYPE_CHECKING:
    from spanmend.reports.comparison import Comparison

_NOTHING_SHARED = "No task has a judged case of every model, so the models are not compared."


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
        if (replay := folder.result().replay) and (details or replay.diverged):
            terminal.print_paragraphs(tell_of_outputs(folder, folder.stored_case(), replay))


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
    elif not out:
        _rebuild_reports(runs)
    comparison = _comparison(runs, open_rebuilt if out else open_database)
    if out and not formats and not (comparison and comparison.shared):
        raise InputError(_why_not_compared(runs, comparison))
    if comparison:
        _show_comparison(comparison, formats, out)


def gate(path: Path, baseline: Path | None, accepted: Path | None, *, summary: bool) -> int:
    """Print the run's new signatures or its summary, and return the gate's exit status."""
    folder, known = RunFolder.existing(path), gates.read_accepted(accepted) if accepted else set()
    if not baseline:
        sys.stdout.write(gates.summarise(read_verdicts(folder), None))
        return 0
    gates.require_explanations(folder)
    earlier, run = gates.read_baseline(RunFolder.existing(baseline)), read_verdicts(folder)
    found = gates.hold_against(run, earlier, known)
    if summary:
        sys.stdout.write(gates.summarise(run, found))
    else:
        terminal.say(found.headline())
        for each in found.new:  # as lines for the file of accepted signatures
            terminal.say(f"  {each.text}  # {count(each.cases, 'case')}, such as {each.example}")
        for line in (*found.obstacles, *found.notes):
            terminal.say(line)
    return 1 if found.new else 3 if found.obstacles else 0


def _comparison(runs: list[RunFolder], open_run: Opener) -> "Comparison | None":
    """Give None if a run has no explanations, or if there is only one model in one run."""
    if not all(map(seeks_explanations, runs)):
        return None
    verdicts = [read_verdicts(run, open_run) for run in runs]
    if len(runs) == 1 and len({case.model for case in verdicts[0].cases}) < 2:
        return None
    from spanmend.reports.comparison import columns_of, compare  # scipy is slow to import

    return compare(columns_of(verdicts))


def _why_not_compared(runs: list[RunFolder], comparison: "Comparison | None") -> str:
    if comparison:
        return " ".join([_NOTHING_SHARED, *comparison.notes()])
    lacking = [run.path for run in runs if not seeks_explanations(run)]
    why = f"{lacking[0]} has no explanations" if lacking else "this run has only one model"
    return (
        f"--out needs --format, or explained runs of several models to compare, and {why}. "
        "report.html and report.md stay in the run folder"
    )


def _show_comparison(comparison: "Comparison", formats: list[str], out: Path | None) -> None:
    from spanmend.reports.comparison_files import write_comparison

    if not comparison.shared:
        return terminal.say(f"\n{_NOTHING_SHARED}")
    page = out and write_comparison(comparison, formats, out)
    terminal.say(f"\n{comparison.caption()}")
    terminal.print_table(*comparison.table())
    for note in comparison.notes():
        terminal.say(note)
    return terminal.say(page or "Add --out DIR for this comparison as HTML, LaTeX and CSV.")


def _rebuild_reports(runs: list[RunFolder]) -> None:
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
    if result.explanation and result.explanation.call_causes:
        raise InputError(f"{result.id} is mended by calls, and not by a patch. Use --format case")
    raise InputError(f"{result.id} ended {result.ended} with no cause, so there is no patch")


def _find_case(path: Path, wanted: str) -> CaseFolder:
    run = RunFolder.existing(path)
    require_intact_case(folder := run.cases_by_id()[run.find_case(wanted)])
    return folder
