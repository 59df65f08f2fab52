"""report.html and report.md."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from spanmend.records.files import write_text
from spanmend.records.folder import RunFolder
from spanmend.reports import text
from spanmend.reports.case_view import view_case
from spanmend.sql.database import build_database, open_database

_VIEWS = ("endings", "funnel", "rates", "span_lengths", "findings", "repairs_by_replay")
_CASES_WORTH_READING_FIRST = """
SELECT id FROM cases WHERE ended IS NOT NULL
ORDER BY ended IN ('already_passing', 'reproduced'), ended = 'excluded', ended <> 'error', id
"""


def read_tables(run: RunFolder) -> dict[str, list[dict[str, Any]]]:
    """A replay searches nothing, so its funnel and its rates stop at the replay."""
    with open_database(run) as database:
        tables = {view: database.rows(f"FROM {view}") for view in _VIEWS}
    if run.manifest().definition.flow == "replay":
        tables.update(funnel=tables["funnel"][:3], rates=tables["rates"][:1])
    return tables


def write_reports(run: RunFolder) -> None:
    """Rebuilds the database too."""
    build_database(run)
    with open_database(run) as database:
        folders = [run.case_folder(row["id"]) for row in database.rows(_CASES_WORTH_READING_FIRST)]
    context = {
        "name": run.path.resolve().name,
        "manifest": run.manifest(),
        "cases": [view_case(folder.case(), folder.result()) for folder in folders],
        **read_tables(run),
    }
    templates = _templates()
    for name in ("report.html", "report.md"):
        write_text(run.path / name, templates.get_template(f"{name}.jinja").render(context))


def share(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1%}"


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("spanmend.reports"),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(md=text.markdown, fenced=text.fenced, text=text.printable, share=share)
    return templates
