"""The flow of `spanmend learn`."""

from spanmend.flows.artifacts import show, show_report, showing_progress
from spanmend.flows.learning_pipeline import learn_from_runs
from spanmend.flows.parameters import flow
from spanmend.learning.settings import LearningSettings
from spanmend.reports.learning import compare, tabulate
from spanmend.tasks.learning import dataset, evaluate, train


@flow(name="learn")
def learn(settings: LearningSettings) -> str:
    """Make matched sets, train on each, and compare. Returns the evaluation's folder."""
    with showing_progress("done in the current stage"):
        evaluation = learn_from_runs(settings, dataset, train, evaluate)
    tables = [tabulate(rows) for rows in compare(evaluation).values() if rows]
    show("summary", "The comparison.", tables=tables, problems=())
    show_report(evaluation.comparison_file)
    return str(evaluation.path)
