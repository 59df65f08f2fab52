"""An evaluation's tables: the views of sql/learning.sql, with their intervals and tests."""

import json
from collections import Counter
from typing import Any

from spanmend.learning.scores import EvaluationFolder
from spanmend.own_files import OwnFiles
from spanmend.reports.statistics import bootstrap, mcnemar, wilcoxon, wilson
from spanmend.reports.tables import Rows, Table, format_cell
from spanmend.sql.learning import open_scores

TITLES = {
    "rates": "Rates, with 95% Wilson intervals",
    "sizes": "Actions replaced in the failures recovered, with 95% bootstrap intervals",
    "pairs": "Failures on which two models differ, with McNemar's exact test",
    "size_pairs": "Actions replaced where both recover, with Wilcoxon's signed-rank test",
}
_HEADINGS = {
    "scope": "environment",
    "contender": "model",
    "numerator": "cases",
    "denominator": "of",
}


def compare(folder: EvaluationFolder) -> dict[str, Rows]:
    with open_scores(folder.scores_files()) as database:
        tables = {name: database.rows(f"FROM learning_{name}") for name in TITLES}
    for row in tables["rates"]:
        row["share_interval"] = wilson(row["numerator"], row["denominator"])
    for row in tables["sizes"]:
        row["mean_replaced_interval"] = bootstrap(Counter((n, 1) for n in row.pop("replaced")))
    for row in tables["pairs"]:
        row["p_value"] = mcnemar(row["only_first"], row["only_second"])
    for row in tables["size_pairs"]:
        row["p_value"] = wilcoxon(sorted(row.pop("differences")))
    return tables


def write_comparison(folder: EvaluationFolder) -> None:
    """A row on each line, so that a difference reads well."""
    tables = (
        f'"{name}": [\n ' + ",\n ".join(map(json.dumps, rows)) + "\n]"
        for name, rows in compare(folder).items()
    )
    with OwnFiles(folder.path).replacing(folder.comparison_file) as draft:
        draft.write_text("{\n" + ",\n".join(tables) + "\n}\n", encoding="utf-8")


def tabulate(rows: Rows) -> Table:
    return Table(
        [_HEADINGS.get(name, name.replace("_", " ")) for name in rows[0]],
        [[_cell(name, value) for name, value in row.items()] for row in rows],
    )


def _cell(column: str, value: Any) -> str:
    if column.endswith("_interval") and value:
        return " to ".join(format_cell(column, end) for end in value)
    return str(value).replace("_", " ") if column == "measure" else format_cell(column, value)
