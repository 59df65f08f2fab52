"""The commands that learn from repairs. Their flags are their settings' fields."""

from collections.abc import Mapping
from typing import Any

from spanmend.cli.flags import settings_command
from spanmend.learning.settings import (
    DatasetSettings,
    EvaluateSettings,
    LearningSettings,
    TrainSettings,
)


def _run(kind: Any, flags: Mapping[str, Any]) -> int:
    from spanmend.cli import teaching

    return teaching.run(kind, flags)


dataset = settings_command(DatasetSettings, _run)
train = settings_command(TrainSettings, _run)
evaluate = settings_command(EvaluateSettings, _run)
learn = settings_command(LearningSettings, _run, "no_prefect")
