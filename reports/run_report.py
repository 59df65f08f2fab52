"""report.html and report.md."""

from typing import Any

from spanmend.own_files import OwnFiles
from spanmend.records.case_folder import CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.records.intact import own_reports
from spanmend.reports.case_detail import Room
from spanmend.reports.case_view import CaseView, read_case, view_loaded
from spanmend.reports.faults import read_faults
from spanmend.reports.output_view import tell_of_outputs
from spanmend.reports.page import NAMES, asset, entry_of, script_data
from spanmend.reports.paragraphs import Paragraph
from spanmend.reports.picture import LEGEND
from spanmend.reports.rendering import markup_templates
from spanmend.reports.tables import estimates, query_of, read_tables, tabulate_with_intervals
from spanmend.sql.database import Database, build_database, open_database

WORTH_READING_FIRST = (
    "ended IN ('already_passing', 'reproduced'), ended = 'excluded', ended <> 'error', id"
)
_IDS = f"SELECT id FROM cases ORDER BY {WORTH_READING_FIRST}"


def write_reports(run: RunFolder) -> None:
    """Rebuilds the database too. One case at a time is held in memory."""
    build_database(run, own := own_reports(run))
    tables, manifest = read_tables(run), run.manifest()
    flow = manifest.definition.flow
    with open_database(run) as database:
        study = _read_study(database) if flow == "study" else None
        ids = [] if study else [row["id"] for row in database.rows(_IDS)]
        (effort,) = database.rows("FROM effort")
        (examples,) = database.rows("SELECT count(*) FILTER (example) AS cases FROM cases")
        faults = [] if study else read_faults(database)
    summary = {
        "manifest": manifest,
        "name": manifest.name or f"{manifest.started:%Y-%m-%d %H:%M} UTC",
        "study": study,
        "effort": effort,
        "total": len(ids),
        "examples": examples["cases"],
        "faults": faults,
        "tables": {v: tabulate_with_intervals(v, rows) for v, rows in tables.items() if rows},
        "queries": {view: query_of(view, flow) for view in tables},
    }
    room = Room.among(len(ids))
    page = {
        "rows": tables,
        "estimates": {view: estimates(view, rows) for view, rows in tables.items()},
        "style": asset("report.css"),
        "script": asset("report.js"),
        "script_data": script_data,
        "words": {"names": NAMES, "legend": LEGEND},
        "room": room,
        "cases": (entry_of(run.case_folder(id), room) for id in ids),
    }
    _write(own, "report.html", summary | page)
    _write(own, "report.md", summary | {"cases": (_view(run.case_folder(id)) for id in ids)})


def _view(folder: CaseFolder) -> tuple[CaseView, list[Paragraph]]:
    case, result = read_case(folder)
    outputs = tell_of_outputs(folder, case, result.replay) if result and result.replay else []
    return view_loaded(folder, case, result), outputs


def _write(own: OwnFiles, name: str, context: dict[str, Any]) -> None:
    pieces = markup_templates().get_template(f"{name}.jinja").generate(context)
    with (
        own.replacing(own.folder / name) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.writelines(pieces)


def _read_study(database: Database) -> dict[str, Any]:
    # scipy takes a second to import, which no other run should wait for.
    from spanmend.reports.paper_tables import clustered_by, read_paper_tables

    tables = read_paper_tables(database, "study", "table").values()
    return {
        "clustered_by": clustered_by(database),
        "tables": [
            (table.recipe.caption, table.formatted(), table.query)
            for table in tables
            if table.recipe.name not in ("funnel", "endings")
        ],
    }
