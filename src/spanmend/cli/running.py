"""The commands that make a run."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from shlex import join
from typing import Any

from spanmend.cli import terminal
from spanmend.cli.config import fill_settings
from spanmend.cli.progress import printing_progress
from spanmend.cli.starting_prefect import starting_prefect
from spanmend.demo import demo_cases
from spanmend.errors import EveryCaseErred, InputError
from spanmend.explaining.wording import name_tests
from spanmend.logs import telling_early
from spanmend.records.folder import RunFolder
from spanmend.records.manifest import Manifest
from spanmend.redaction.redactor import Redactor
from spanmend.reports.case_view import view_case
from spanmend.reports.tables import Rows, read_tables, tabulate
from spanmend.runs.dry_run import plan_run
from spanmend.runs.opening import refuse_early
from spanmend.runs.own_sessions import no_session, project_of
from spanmend.sessions.stores import latest_sessions
from spanmend.settings.common import OutputSettings
from spanmend.settings.flows import RepairSettings, Settings
from spanmend.sql.database import open_database
from spanmend.studies.settings import StudySettings
from spanmend.text import count, first_lines, local_time, name_some, opening_words

_SUMMARY = (
    *(
        "endings",
        "agreement",
        "rates",
        "explanation_rates",
        "explanation_kinds",
        "signatures",
        "fix_rates",
        "span_shares",
        "unit_rates",
        "cause_unit_rates",
    ),
    *("neighbour_rates", "shrink_quality", "contiguity", "answer_counts", "pick_accuracy"),
    *("explanation_pick_accuracy", "method_rates", "router_rates", "model_use"),
)
_CASES_LISTED, _CASES_AT_LENGTH, _DEMO_COLUMNS = 20, 3, 80
_CASES_TO_LIST = f"""
SELECT id, ended, finding FROM cases
WHERE ended IN ('error', 'diverged', 'flaky_check') OR len(drift) > 0
    OR (SELECT count(*) FROM cases) <= {_CASES_LISTED}
ORDER BY ended <> 'error', id LIMIT {_CASES_LISTED}
"""


def run_flow(kind: type[Settings], flags: Mapping[str, Any]) -> int:
    """Returns the exit status."""
    settings = fill_settings(kind, flags)
    if flags.get("list_sessions"):
        return _list_sessions(settings, as_json=flags["as_json"])
    if flags["dry_run"]:
        plan = plan_run(settings)
        if flags["as_json"]:
            terminal.print_json(dict(plan.cases))
        else:
            terminal.print_table(("case", "what would be done"), plan.cases)
        return _complain_of(plan.rejected)
    with nullcontext() if flags["as_json"] else telling_early(), printing_progress("cases"):
        run = _run(settings, plainly=flags["no_prefect"])
    if not flags["as_json"]:
        _print_cases(run)
    return _summarise(run, as_json=flags["as_json"])


def run_study(kind: type[OutputSettings], flags: Mapping[str, Any]) -> int:
    settings = fill_settings(kind, flags)
    assert isinstance(settings, StudySettings)
    with printing_progress("shards"):
        if flags["no_prefect"]:
            from spanmend.flows.plain import study_plainly

            run = RunFolder(Path(study_plainly(settings)))
        else:
            with starting_prefect() as server:
                from spanmend.flows import studies

                with server():
                    run = _folder_of(getattr(studies, settings.study), settings)
    return _summarise(run, as_json=flags["as_json"])


def run_demo(flags: Mapping[str, Any]) -> int:
    settings = fill_settings(RepairSettings, {**flags, "inputs": demo_cases()})
    with printing_progress("cases") if sys.stderr.isatty() else nullcontext():
        run = _run(settings, plainly=flags["no_prefect"])
    first, *others = map(view_case, run.case_folders())
    with terminal.wrapped_at(_DEMO_COLUMNS):
        terminal.print_case(first, facts=False)
        terminal.say()
        _print_findings((each.id, each.ended, each.finding.partition(". ")[0]) for each in others)
    terminal.say("These runs are examples written for the demo, not runs of a model.")
    return _summarise(run, with_tables=False)


def _list_sessions(settings: Settings, *, as_json: bool) -> int:
    if getattr(settings, "inputs", None):
        raise InputError("--list takes no input")
    project = project_of(settings)
    if not (found := latest_sessions(project, getattr(settings, "last", 0) or _CASES_LISTED)):
        raise no_session(project)
    rows = [
        {
            "began": local_time(session.began),
            "agent": session.harness,
            "steps": len(session.case.steps),
            "first prompt": opening_words(Redactor().redact(session.case.task or "")),
            "log": str(log.path),
        }
        for log, session in found
    ]
    if as_json:
        terminal.print_json(rows)
    for number, row in enumerate(() if as_json else rows, 1):
        terminal.say(
            f"{number}. {row['began']}, {row['agent']}, {count(int(str(row['steps'])), 'step')}"
        )
        terminal.say(f'   "{row["first prompt"]}"\n   {row["log"]}')
    return 0


def _print_cases(run: RunFolder) -> None:
    definition = run.manifest().definition
    if definition.flow == "explain" and len(definition.cases) <= _CASES_AT_LENGTH:
        for folder in run.case_folders():
            terminal.print_case(view_case(folder), facts=False)
            terminal.say()
        return
    with open_database(run) as database:
        if listed := database.rows(_CASES_TO_LIST):
            _print_findings([*row.values()] for row in listed)


def _print_findings(rows: Iterable[Sequence[object]]) -> None:
    terminal.print_table(("case", "ended", "finding"), rows)
    terminal.say()


def _run(settings: Settings, *, plainly: bool) -> RunFolder:
    if plainly:
        from spanmend.flows.plain import run_plainly

        return RunFolder(Path(run_plainly(settings)))
    with starting_prefect() as server:
        refuse_early(settings)
        from spanmend.flows import cases

        with server():
            return _folder_of(getattr(cases, settings.flow), settings)


def _folder_of(flow: Callable[..., str], settings: OutputSettings) -> RunFolder:
    """The summary tells of errors, also where they are all that there is."""
    try:
        return RunFolder(Path(flow(settings)))
    except EveryCaseErred as failure:
        return RunFolder(failure.run)


def _summarise(run: RunFolder, *, as_json: bool = False, with_tables: bool = True) -> int:
    tables, manifest = read_tables(run), run.manifest()
    if as_json:
        filled = {view: rows for view, rows in tables.items() if rows}
        terminal.print_json({"run": run.path, "rejected": manifest.rejected, "tables": filled})
    else:
        _print_summary(run, manifest, tables if with_tables else {})
    endings = {row["ended"] for row in tables["endings"]}
    refuted = manifest.definition.flow == "run" and bool(endings & {"failed", "flaky_check"})
    return _complain_of(manifest.rejected) or (3 if "error" in endings else int(refuted))


def _print_summary(run: RunFolder, manifest: Manifest, tables: dict[str, Rows]) -> None:
    is_one = len(manifest.definition.cases) == 1
    is_one_explanation = is_one and manifest.definition.flow == "explain"
    is_a_session = is_one and run.case_folders()[0].stored_case().notes
    for view in () if is_one_explanation or is_a_session else _SUMMARY:
        if rows := tables.get(view):
            terminal.print_table(*tabulate(view, rows))
            terminal.say()
    for setting, cases in manifest.left_out.items():
        terminal.say(f"--{setting} left out {count(cases, 'case')}, which the run only counts.")
    path = run.path.relative_to(here) if run.path.is_relative_to(here := Path.cwd()) else run.path
    terminal.say(f"Report: {path / 'report.html'}")
    definition = manifest.definition
    terminal.say(_how_to_go_on(run, path))
    if definition.source and (totals := manifest.totals) and not definition.shards:
        repeated = count(totals.repeated_decisions, "decision")
        terminal.say(f"Repeated {repeated}, and sent {count(totals.requests, 'request')}.")
    if definition.flow == "run":
        (folder,) = RunFolder(path).case_folders()
        if folder.patch_file.exists():
            terminal.say(f"Changes: {folder.patch_file}")
    if not definition.shards:
        _print_warnings(run)


def _how_to_go_on(run: RunFolder, path: Path) -> str:
    show = join(["spanmend", "show", str(path)])
    if len(run.manifest().definition.cases) != 1:
        return f"A case: {show} CASE"
    (folder,) = run.case_folders()
    project = getattr(folder.stored_case().environment, "project", None)
    if project and folder.result().ended == "already_passing":
        return (
            "The check passes on your files as they are now. If another fails, give it as --verify."
        )
    if project and folder.patch_file.exists():
        apply = f"{show} --format patch | {join(['git', '-C', project, 'apply'])}"
        if (found := folder.result().explanation) and (broken := found.also_breaks):
            return f"To apply the change, after which you must mend {name_tests(broken)}: {apply}"
        return f"To mend it: {apply}"
    return f"The case: {show}"


def _print_warnings(run: RunFolder) -> None:
    """Print each warning once, the commonest first. They say how far a verdict can be trusted."""
    cases = defaultdict(list)
    for id, folder in run.cases_by_id().items():
        for warning in folder.result().warnings:
            cases[warning].append(id)
    commonest = sorted(cases.items(), key=lambda each: -len(each[1]))
    lines = [f"Warning: {warning} ({name_some(ids, 3)})" for warning, ids in commonest]
    for line in first_lines(lines, _CASES_LISTED, "more warnings, which the report lists"):
        terminal.say(line)


def _complain_of(rejected: Sequence[str]) -> int:
    for problem in rejected:
        terminal.complain(problem)
    return 2 if rejected else 0
