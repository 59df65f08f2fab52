"""The stages from repairs to a comparison. Each keeps its own results, and resumes from them."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from spanmend.learning.dataset import build_dataset
from spanmend.learning.evaluation import evaluate_models
from spanmend.learning.scores import EvaluationFolder
from spanmend.learning.settings import DatasetSettings, EvaluateSettings, TrainSettings
from spanmend.learning.training import train_adapter


@task(cache_policy=NO_CACHE, persist_result=False)
def dataset(settings: DatasetSettings) -> None:
    build_dataset(settings, reuse=True)


@task(cache_policy=NO_CACHE, persist_result=False, task_run_name="train {settings.set}")
def train(settings: TrainSettings) -> None:
    train_adapter(settings)


@task(cache_policy=NO_CACHE, persist_result=False)
def evaluate(settings: EvaluateSettings) -> EvaluationFolder:
    return evaluate_models(settings)
