"""What `dataset`, `train`, `evaluate` and `learn` do and print."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from spanmend.cli import terminal
from spanmend.cli.config import fill_settings
from spanmend.cli.progress import printing_progress
from spanmend.cli.starting_prefect import starting_prefect
from spanmend.learning.benchmark import build_benchmark
from spanmend.learning.dataset import build_dataset
from spanmend.learning.evaluation import evaluate_models
from spanmend.learning.files import DatasetDescription, DatasetFolder, read_lines
from spanmend.learning.scores import EvaluationFolder, Score
from spanmend.learning.settings import (
    DatasetSettings,
    EvaluateSettings,
    LearningSettings,
    TrainSettings,
)
from spanmend.learning.training import train_adapter
from spanmend.text import count
from spanmend.tuned.weights import require_libraries


def run(kind: Any, flags: Mapping[str, Any]) -> int:
    """Returns the exit status."""
    match settings := fill_settings(kind, flags):
        case DatasetSettings():
            return _benchmark(settings) if settings.for_judges else _dataset(settings)
        case TrainSettings():
            return _train(settings)
        case EvaluateSettings():
            return _evaluate(settings)
    return _learn(settings, plainly=flags["no_prefect"])


def _dataset(settings: DatasetSettings) -> int:
    with printing_progress("cases"):
        description = build_dataset(settings)
    status = _describe(description)
    terminal.say(f"Dataset: {settings.out}")
    return status


def _benchmark(settings: DatasetSettings) -> int:
    description = build_benchmark(settings)
    terminal.print_table(("explanation", "failures"), description.kinds.items())
    sizes = description.failures
    terminal.say(
        f"\n{count(sum(sizes.values()), 'failure')}, execution-labelled: {sizes['train']} in train "
        f"and {sizes['eval']} in eval. A step is blamed in {description.blaming_a_step}."
    )
    for reason, cases in description.left_out.items():
        terminal.say(f"Left out, {count(cases, 'case')}: {reason}.")
    terminal.say(f"Benchmark: {settings.out}")
    return 0


def _describe(description: DatasetDescription) -> int:
    sizes = dict.fromkeys(map(str, description.sets), description.examples)
    if description.sets:
        sizes["preferences"] = description.preferences
    if pairs := description.call_pairs:
        sizes["call_pairs"] = pairs.pairs
    rows = ((name, size["train"], size["eval"]) for name, size in sizes.items())
    terminal.print_table(("set", "train", "eval"), rows)
    terminal.say()
    if description.sets:
        terminal.say(f"Held out for `evaluate`: {count(description.held_out, 'failure')}.")
    for reason, cases in description.left_out.items():
        terminal.say(f"Left out of the sets, {count(cases, 'case')}: {reason}.")
    for reason, cases in pairs.left_out.items() if pairs else ():
        terminal.say(f"No pair from {count(cases, 'case')}: {reason}.")
    if pairs and pairs.pairs["eval"] and not pairs.pairs["train"]:
        terminal.say("Every pair's task is held out. --eval-share 0 keeps them for training.")
    return 3 if description.has_errors else 0


def _train(settings: TrainSettings) -> int:
    card = train_adapter(settings)
    tenth = max(1, len(card.losses) // 10)
    first, last = fmean(card.losses[:tenth]), fmean(card.losses[-tenth:])
    steps, examples = count(len(card.losses), "step"), count(card.examples, "example")
    terminal.say(f"The set {card.supervision} has {examples}.")
    terminal.say(f"Trained for {steps} of up to {settings.batch_size}.")
    terminal.say(f"The loss was {first:.3f} in the first tenth, and {last:.3f} in the last.")
    if card.too_long:
        terminal.warn(f"{count(card.too_long, 'example')} left out as too long")
    terminal.say(f"Adapter: {settings.out}")
    return 0


def _evaluate(settings: EvaluateSettings) -> int:
    from spanmend.reports.learning import write_comparison

    with printing_progress("answers"):
        write_comparison(folder := evaluate_models(settings))
    return _summarise(folder)


def _learn(settings: LearningSettings, *, plainly: bool) -> int:
    require_libraries()
    if plainly:
        from spanmend.flows.learning_pipeline import learn_from_runs

        path = str(learn_from_runs(settings).path)
    else:
        with starting_prefect() as server:
            from spanmend.flows.learning import learn

            with server():
                path = learn(settings)
    status = _describe(DatasetFolder(Path(settings.for_dataset().out)).description())
    terminal.say()
    return _summarise(EvaluationFolder(Path(path))) or status


def _summarise(folder: EvaluationFolder) -> int:
    """The tests within each environment are left to the file."""
    from spanmend.reports.learning import TITLES, compare, tabulate

    for name, rows in compare(folder).items():
        if shown := [row for row in rows if row["scope"] == "all" or "pairs" not in name]:
            terminal.say(TITLES[name])
            terminal.print_table(*tabulate(shown))
            terminal.say()
    terminal.say(f"Tables: {folder.comparison_file}")
    terminal.say(f"Each answer: {folder.path / 'results'}")
    scores = (score for file in folder.scores_files() for score in read_lines(file, Score))
    if errors := [score for score in scores if score.outcome == "error"]:
        first = f"{errors[0].case}: {errors[0].reason}"
        terminal.complain(
            f"{count(len(errors), 'answer')} could not be judged, such as for {first}"
        )
    return 3 if errors else 0
