"""The flow of `spanmend learn`."""

from prefect import flow

from spanmend.learning.settings import LearningSettings
from spanmend.reports.learning import write_comparison
from spanmend.tasks.learning import dataset, evaluate, train


@flow(name="learn", persist_result=False)
def learn(settings: LearningSettings) -> str:
    """Make matched sets, train on each, and compare. Returns the evaluation's folder."""
    dataset(settings.for_dataset())
    for training in settings.for_training():
        train(training)
    write_comparison(evaluation := evaluate(settings.for_evaluation()))
    return str(evaluation.path)
