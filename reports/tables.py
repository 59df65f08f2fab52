"""The tables that the terminal and the reports show. Their numbers all come from views in sql/."""

from typing import Any, NamedTuple

from spanmend.records.folder import RunFolder
from spanmend.reports.intervals import wilson
from spanmend.sql.database import open_database

Rows = list[dict[str, Any]]

# For each view, the columns to show. A heading that differs from the name follows a colon.
_COLUMNS = {
    "funnel": "stage, cases",
    "endings": "ended, cases",
    "rates": "rate, numerator: cases, denominator: of, share, left_out",
    "agreement": "compared: replayed and recorded, equal, recorded: of, share",
    "fix_rates": "rate, numerator: cases, evaluated, share_of_evaluated: share, eligible, "
    "share_of_eligible: share, errors",
    "flips_by_attempt": "attempt, made, unusable, flips: first flips, repairs",
    "span_lengths": "length: span length, repairs, every_start_ties, actions_removed, "
    "actions_inserted",
    "findings": "finding_kind: finding, cases, repaired",
    "repairs_by_replay": "replay: the replay, repairs",
    "pick_accuracy": "certificate: the model's pick against, every_start_ties, right_picks: right, "
    "answered: of, share, share_by_chance: by chance, unanswered",
    "answer_counts": "question, answer: model-labelled answer, cases",
    "model_use": "model, requests, failed, input_tokens, output_tokens, cost, seconds",
}
_RATE = "numerator: cases, denominator: of, share"
_STUDY_COLUMNS = {
    "span_shares": f"length: span length, {_RATE}",
    "unit_rates": "unit, numerator: recovered, denominator: of, share, left_out, "
    "mean_replaced: replaced, times_mrs: times MRS, mean_inserted: inserted, "
    "mean_steps_executed: executed",
    "cause_unit_rates": "unit, numerator: recovered, denominator: of, share, "
    "mean_removed: removed, mean_inserted: inserted, mean_carried: new ids, "
    "mean_runs_judged: runs judged",
    "neighbour_rates": "change: the span changed, numerator: repairs, denominator: of, share",
    "shrink_quality": f"excess_steps: steps over the minimum, {_RATE}",
    "contiguity": "shortest_length, numerator: separate edits do, denominator: of, share",
    "localisation": "kind: planted fault, numerator: in the span, denominator: of, share",
}
_EXPLANATION_COLUMNS = {
    "explanation_rates": f"rate, {_RATE}, left_out",
    "explanation_kinds": "kind: explanation, cases, complete",
    "signatures": "signature: commonest failures, cases, example",
    "explanation_pick_accuracy": "complete: the model's pick against a complete explanation, "
    "right_picks: right, answered: of, share, share_by_chance: by chance, unanswered, "
    "no_step_blamed",
}
_TRIALS = "numerator: recovered, denominator: of, share_recovered: share"
_SPENT = "mean_steps: steps, mean_tokens: tokens"
_REGENERATION_COLUMNS = {
    "method_rates": f"method, policy, cases, left_out, {_TRIALS}, mean_kept: kept, {_SPENT}",
    "router_rates": f"strategy, cases, restarted, {_TRIALS}, {_SPENT}",
}
_ALL_COLUMNS = _COLUMNS | _EXPLANATION_COLUMNS | _STUDY_COLUMNS | _REGENERATION_COLUMNS
# The shares that get an interval, each with the columns of its numerator and its denominator.
# Those of `agreement` get none: the steps of one case are far from independent.
_OF = ("numerator", "denominator")
_INTERVALS = {
    "rates": {"share": _OF},
    "explanation_rates": {"share": _OF},
    "fix_rates": {
        "share_of_evaluated": ("numerator", "evaluated"),
        "share_of_eligible": ("numerator", "eligible"),
    },
    "pick_accuracy": {"share": ("right_picks", "answered")},
    "explanation_pick_accuracy": {"share": ("right_picks", "answered")},
    "method_rates": {"share_recovered": _OF},
    "router_rates": {"share_recovered": _OF},
}
_COMMONEST = 5
# For each flow, the views of which only the first rows, or none, have a meaning.
_ROWS = {
    "replay": {"funnel": 3, "rates": 1, "fix_rates": 0},
    "explain": {"funnel": 3, "rates": 1, "fix_rates": 0},
    "fix": {"funnel": 3, "rates": 0, "span_lengths": 0},
    "repair": {"fix_rates": 0},
    "run": {"funnel": 1, "rates": 0, "agreement": 0, "fix_rates": 0},
    "study": {"rates": 2, "agreement": 0, "fix_rates": 0},
}


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[object]]


def read_tables(run: RunFolder) -> dict[str, Rows]:
    """What has no meaning for the run's flow is left empty, as is a view newer than the run."""
    definition = run.manifest().definition
    views = _COLUMNS | (_STUDY_COLUMNS if (flow := definition.flow) == "study" else {})
    if "max_checks" in definition.settings:  # only then does the run explain its cases
        views |= _EXPLANATION_COLUMNS
    if definition.settings.get("suffix") == "regenerate":
        views |= _REGENERATION_COLUMNS
    with open_database(run) as database:
        tables = {
            view: database.rows(query_of(view, flow)) for view in views.keys() & database.views()
        }
    return {view: tables.get(view, []) for view in _ALL_COLUMNS}


def query_of(view: str, flow: str) -> str:
    return f"FROM {view}{limit_clause(view, flow)}"


def limit_clause(view: str, flow: str) -> str:
    if view == "signatures":
        return f" LIMIT {_COMMONEST}"
    return f" LIMIT {_ROWS[flow][view]}" if view in _ROWS[flow] else ""


def tabulate(view: str, rows: Rows) -> Table:
    columns = [column.partition(": ") for column in _ALL_COLUMNS[view].split(", ")]
    return Table(
        [heading or name.replace("_", " ") for name, _, heading in columns],
        [[format_cell(name, row[name]) for name, _, _ in columns] for row in rows],
    )


def tabulate_with_intervals(view: str, rows: Rows) -> Table:
    table = tabulate(view, rows)
    names = [column.partition(": ")[0] for column in _ALL_COLUMNS[view].split(", ")]
    for share, (top, bottom) in reversed(_INTERVALS.get(view, {}).items()):
        table.headings.insert(after := names.index(share) + 1, "Wilson 95%")
        for cells, row in zip(table.rows, rows, strict=True):
            ends = wilson(row[top], row[bottom])
            cells.insert(after, "[{:.1%}, {:.1%}]".format(*ends) if ends else "n/a")
    return table


def estimates(view: str, rows: Rows) -> list[tuple[float, ...]]:
    """For each row, the first share that has an interval and then its two ends, if it has them."""
    if view not in _INTERVALS:
        return []
    share, (top, bottom) = next(iter(_INTERVALS[view].items()))
    ends = (wilson(row[top], row[bottom]) for row in rows)
    return [(row[share], *each) if each else () for row, each in zip(rows, ends, strict=True)]


def format_cell(column: str, value: Any) -> str:
    if value is None:
        return "none" if column.endswith("length") else "n/a"
    if column.startswith("share"):
        return f"{value:.1%}"
    if column.startswith(("mean_", "times_")):
        return f"{value:.2f}"
    if column.startswith("p_"):
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    if column in ("unit", "change", "kind"):
        return "MRS" if value == "mrs" else str(value).replace("_", " ")
    return {"cost": "${:.4f}", "seconds": "{:.1f}"}.get(column, "{}").format(value)
