"""report.html and report.md."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from spanmend import text
from spanmend.files import write_text
from spanmend.records.folder import RunFolder
from spanmend.reports.case_view import view_case
from spanmend.reports.tables import read_tables, tabulate
from spanmend.sql.database import build_database, open_database

_CASES_WORTH_READING_FIRST = """
SELECT id FROM cases WHERE ended IS NOT NULL
ORDER BY ended IN ('already_passing', 'reproduced'), ended = 'excluded', ended <> 'error', id
"""


def write_reports(run: RunFolder) -> None:
    """Rebuilds the database too."""
    build_database(run)
    with open_database(run) as database:
        folders = [run.case_folder(row["id"]) for row in database.rows(_CASES_WORTH_READING_FIRST)]
    tables = read_tables(run)
    context = {
        "manifest": run.manifest(),
        "cases": [view_case(folder) for folder in folders],
        "funnel": tables["funnel"],
        "tables": {view: tabulate(view, rows) for view, rows in tables.items() if rows},
    }
    templates = _templates()
    for name in ("report.html", "report.md"):
        write_text(run.path / name, templates.get_template(f"{name}.jinja").render(context))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("spanmend.reports"),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(md=text.markdown, fenced=text.fenced, text=text.printable)
    return templates
