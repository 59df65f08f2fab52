"""The stages of `learn`, in order. Each keeps its own results, and resumes from them."""

from collections.abc import Callable

from spanmend.learning.dataset import build_dataset
from spanmend.learning.evaluation import evaluate_models
from spanmend.learning.scores import EvaluationFolder
from spanmend.learning.settings import EvaluateSettings, LearningSettings, TrainSettings
from spanmend.learning.training import train_adapter
from spanmend.reports.learning import write_comparison


def learn_from_runs(
    settings: LearningSettings,
    dataset: Callable[..., object] = build_dataset,
    train: Callable[[TrainSettings], object] = train_adapter,
    evaluate: Callable[[EvaluateSettings], EvaluationFolder] = evaluate_models,
) -> EvaluationFolder:
    """The Prefect flow hands in its tasks, and `--no-prefect` leaves the stages as they are."""
    dataset(settings.for_dataset(), reuse=True)
    for training in settings.for_training():
        train(training)
    write_comparison(evaluation := evaluate(settings.for_evaluation()))
    return evaluation
