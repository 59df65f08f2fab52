"""Replay a repair from the start, with no snapshot."""

from prefect import task

from spanmend.stages import verify as stage
from spanmend.tasks.options import UNCACHED

verify = task(**UNCACHED)(stage.verify)
