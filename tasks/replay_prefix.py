"""Replay the recorded steps, and prepare the states that attempts start from."""

from prefect import task

from spanmend.stages import replay_prefix as stage
from spanmend.tasks.options import UNCACHED

replay_prefix = task(**UNCACHED)(stage.replay_prefix)
