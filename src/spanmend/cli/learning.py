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


def _command(kind: Any, *, is_a_flow: bool = False) -> Callable[..., None]:
    def command(**flags: Any) -> None:
        from spanmend.cli import teaching

        raise typer.Exit(teaching.run(kind, flags))

    signature = inspect.signature(flow_command(kind))
    left_out = {"as_json"} if is_a_flow else {"as_json", "no_prefect"}
    flags = [f for f in signature.parameters.values() if f.name not in left_out]
    command.__annotations__ = {flag.name: flag.annotation for flag in flags}
    command.__signature__ = signature.replace(parameters=flags)  # type: ignore[attr-defined]
    return command


dataset, train, evaluate = map(_command, (DatasetSettings, TrainSettings, EvaluateSettings))
learn = _command(LearningSettings, is_a_flow=True)
