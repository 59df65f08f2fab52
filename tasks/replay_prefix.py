"""Replay the recorded steps, and prepare the states that attempts start from."""

from spanmend.stages import replay_prefix as stage
from spanmend.tasks.options import stage_task

replay_prefix = stage_task(stage.replay_prefix)
