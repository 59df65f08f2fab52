"""The stages from repairs to a comparison. Each keeps its own results, and resumes from them."""

from prefect import task

from spanmend.learning.dataset import build_dataset
from spanmend.learning.evaluation import evaluate_models
from spanmend.learning.training import train_adapter
from spanmend.tasks.options import UNCACHED

dataset = task(name="dataset", **UNCACHED)(build_dataset)
train = task(name="train", task_run_name="train {settings.set}", **UNCACHED)(train_adapter)
evaluate = task(name="evaluate", **UNCACHED)(evaluate_models)
