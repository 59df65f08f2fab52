"""What a Harbor trial keeps beside its trajectory."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Literal

from spanmend.importers.documents import read_within
from spanmend.importers.harnesses.toolbox import fields_of, text_of
from spanmend.importers.recording import whole_text


def trial_of(trajectory: Path) -> Path | None:
    folder = trajectory.parent.resolve()
    marks = ("verifier", "result.json", "config.json")
    with suppress(OSError):
        if folder.name == "agent" and any((folder.parent / mark).exists() for mark in marks):
            return folder.parent
    return None


def task_name(trial: Path) -> str:
    """Empty for a bare folder that is not named as Harbor names them, TASK__SUFFIX."""
    task = fields_of(fields_of(read_within(trial, "config.json")).get("task"))
    return whole_text(
        text_of(fields_of(read_within(trial, "result.json")).get("task_name"))
        or text_of(task.get("name"))
        or text_of(task.get("path")).rstrip("/").rpartition("/")[2]
        or trial.name.rpartition("__")[0]
    )


def outcome(trial: Path) -> Literal["passed", "failed"] | None:
    """None also if there are several rewards, and none is called `reward`."""
    verdict = fields_of(fields_of(read_within(trial, "result.json")).get("verifier_result"))
    files = (read_within(trial, f"verifier/reward.{suffix}") for suffix in ("json", "txt"))
    for reward in (*files, verdict.get("rewards")):
        if isinstance(reward, dict):
            reward = next(iter(reward.values())) if len(reward) == 1 else reward.get("reward")
        if isinstance(reward, int) or (isinstance(reward, float) and math.isfinite(reward)):
            return "passed" if reward >= 1 - 1e-6 else "failed"
    return None
