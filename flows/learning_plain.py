"""The same flow without Prefect, for `--no-prefect`."""

from spanmend.learning.dataset import build_dataset
from spanmend.learning.evaluation import evaluate_models
from spanmend.learning.settings import LearningSettings
from spanmend.learning.training import train_adapter
from spanmend.reports.learning import write_comparison


def learn_plainly(settings: LearningSettings) -> str:
    build_dataset(settings.for_dataset(), reuse=True)
    for training in settings.for_training():
        train_adapter(training)
    write_comparison(evaluation := evaluate_models(settings.for_evaluation()))
    return str(evaluation.path)
