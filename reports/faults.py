"""What failed most often in a run. A report opens on these, and each row filters its cases."""

from typing import NamedTuple

from spanmend.sql.database import Database

_ROWS_SHOWN = 7
# By the field of a listed case that it filters: its heading, its view, and the row's name.
_RANKINGS = {
    "kind": ("Kinds of failure", "explanation_kinds", "kind"),
    "tool": ("Tools at fault", "tools_at_fault", "tool"),
    "argument": ("Arguments at fault", "causes_by_argument", "concat(tool, '.', argument)"),
    "file": ("Files at fault", "files_at_fault", "path"),
    "ended": ("Endings", "endings", "ended"),
}


class Ranking(NamedTuple):
    field: str
    heading: str
    query: str
    rows: list[tuple[str, int]]
    """The commonest values, each with its number of cases."""
    more: int


def read_faults(database: Database) -> list[Ranking]:
    rankings = []
    for field, (heading, view, name) in _RANKINGS.items():
        found = database.rows(f"SELECT {name} AS name, cases FROM {view}")
        # There are few kinds and endings, and none of them may hide.
        shown = found if field in ("kind", "ended") else found[:_ROWS_SHOWN]
        rows = [(row["name"], row["cases"]) for row in shown]
        rankings.append(Ranking(field, heading, f"FROM {view}", rows, len(found) - len(rows)))
    return [each for each in rankings if each.rows]
