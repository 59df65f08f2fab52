"""The tables of sql/paper.yaml, filled from a run, with their intervals and tests."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import yaml
from pydantic import Field

from spanmend.base import Model
from spanmend.reports import statistics
from spanmend.reports.tables import Rows, Table, format_cell, limit_clause
from spanmend.sql.database import Database

_SEEDS = "SELECT DISTINCT seed FROM failures WHERE seed IS NOT NULL ORDER BY seed"
_CLUSTERS = {
    "seed": "SELECT case_id AS id, seed AS cluster FROM failures",
    "task": "SELECT id, task_key AS cluster FROM cases",
}
_SUMS = """
SELECT key, top, bottom, count(*) AS clusters FROM (
    SELECT key, sum(numerator::BIGINT) AS top, sum(denominator) AS bottom
    FROM ({samples}) AS samples(key, id, numerator, denominator) JOIN ({clusters}) USING (id)
    WHERE numerator IS NOT NULL AND denominator IS NOT NULL GROUP BY key, cluster
) GROUP BY ALL
"""
_HEADINGS = {"numerator": "cases", "denominator": "of"}


class Recipe(Model):
    name: str
    caption: str
    query: str
    flows: tuple[str, ...] | None = None
    use: Literal["table", "listing", "curve"] = "table"
    """A listing's rows are named by text from logs, so it gives no macros. A curve is drawn."""
    headings: dict[str, str] = Field(default_factory=dict)
    samples: dict[str, str] = Field(default_factory=dict)


@dataclass(frozen=True)
class PaperTable:
    recipe: Recipe
    query: str
    rows: Rows
    """An interval of the column `x` is in `x_METHOD_low` and `x_METHOD_high`."""

    def cells(self, row: dict[str, Any]) -> dict[str, str]:
        """As they are printed, with the two ends of an interval in one cell."""
        cells = {}
        for column, value in row.items():
            if column.endswith("_low"):
                interval = column.removesuffix("_low")
                ends = (format_cell(column, end) for end in (value, row[f"{interval}_high"]))
                cells[interval] = "n/a" if value is None else f"[{', '.join(ends)}]"
            elif not column.endswith("_high"):
                cells[column] = format_cell(column, value)
        return cells

    def formatted(self) -> Table:
        rows = [self.cells(row) for row in self.rows]
        return Table([*map(self._heading, rows[0])], [[*row.values()] for row in rows])

    def _heading(self, column: str) -> str:
        for method in ("Wilson", "bootstrap"):
            if column.endswith(f"_{method.lower()}"):
                return f"{method} {statistics.CONFIDENCE:.0%}"
        return (_HEADINGS | self.recipe.headings).get(column, column.replace("_", " "))


@cache
def recipes() -> list[Recipe]:
    text = files("spanmend.sql").joinpath("paper.yaml").read_text("utf-8")
    return [Recipe.model_validate(each) for each in yaml.safe_load(text)]


def seeds_of(database: Database) -> list[int]:
    return [row["seed"] for row in database.rows(_SEEDS)]


def clustered_by(database: Database) -> str:
    return "seed" if len(seeds_of(database)) > 1 else "task"


def read_paper_tables(database: Database, flow: str, *uses: str) -> dict[str, PaperTable]:
    """Those that have rows, and a meaning for this flow."""
    clusters = _CLUSTERS[clustered_by(database)]
    tables = {}
    for recipe in recipes():
        if flow in (recipe.flows or [flow]) and recipe.use in (uses or [recipe.use]):
            query = recipe.query.strip() + limit_clause(recipe.name, flow)
            if rows := database.rows(query):
                sums = {
                    column: _cluster_sums(database, samples, clusters)
                    for column, samples in recipe.samples.items()
                }
                rows = [_with_statistics(row, sums, recipe) for row in rows]
                tables[recipe.name] = PaperTable(recipe, query, rows)
    return tables


_Sums = dict[object, dict[tuple[int, int], int]]


def _cluster_sums(database: Database, samples: str, clusters: str) -> _Sums:
    sums: _Sums = defaultdict(dict)
    for row in database.rows(_SUMS.format(samples=samples, clusters=clusters)):
        sums[row["key"]][row["top"], row["bottom"]] = row["clusters"]
    return sums


def _with_statistics(row: dict[str, Any], sums: dict[str, _Sums], recipe: Recipe) -> dict[str, Any]:
    if recipe.use == "curve":
        return {**row, "share": row["numerator"] / row["denominator"]}
    key, filled = next(iter(row.values())), {}
    for column, value in row.items():
        if column == "differences":
            filled["p_recovery"] = statistics.mcnemar(row["only_unit"], row["only_mrs"])
            filled["p_replaced"] = statistics.wilcoxon(value or [])
            continue
        if column.startswith("paired_"):
            filled[column.replace("paired_", "p_")] = statistics.wilcoxon(value)
            continue
        filled[column] = value
        if column == "share":
            filled |= _ends("share_wilson", statistics.wilson(row["numerator"], row["denominator"]))
        if column in sums:
            filled |= _ends(f"{column}_bootstrap", statistics.bootstrap(sums[column][key]))
    return filled


def _ends(name: str, interval: statistics.Interval | None) -> dict[str, float | None]:
    low, high = interval or (None, None)
    return {f"{name}_low": low, f"{name}_high": high}
