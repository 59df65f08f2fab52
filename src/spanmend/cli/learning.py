"""The commands that learn from repairs. Their flags are their settings' fields."""

import inspect
from collections.abc import Callable
from typing import Any

import typer

from spanmend.cli.flags import flow_command
from spanmend.learning.settings import (
    DatasetSettings,
    EvaluateSettings,
    LearningSettings,
    TrainSettings,
)

_COMMANDS = (
    ("dataset", DatasetSettings, "Write sealed repairs as training data, split by task."),
    ("train", TrainSettings, "Train a LoRA adapter on one set of a dataset."),
    ("evaluate", EvaluateSettings, "Execute models' repairs of held-out failures, and compare."),
    ("learn", LearningSettings, "Run dataset, train on each set, and evaluate, as one flow."),
)


def add_commands(app: typer.Typer) -> None:
    for name, kind, summary in _COMMANDS:
        app.command(name, help=summary)(_command(name, kind))


def _command(name: str, kind: Any) -> Callable[..., None]:
    def command(**flags: Any) -> None:
        from spanmend.cli import teaching

        raise typer.Exit(teaching.run(kind, flags))

    signature = inspect.signature(flow_command(kind))
    flags = [f for f in signature.parameters.values() if f.name != "no_prefect" or name == "learn"]
    command.__annotations__ = {flag.name: flag.annotation for flag in flags}
    command.__signature__ = signature.replace(parameters=flags)  # type: ignore[attr-defined]
    return command
