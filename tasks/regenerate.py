"""Keep a prefix, and let a policy go on from it."""

from prefect import task

from spanmend.stages import regenerate as stage
from spanmend.tasks.options import UNCACHED

regenerate = task(**UNCACHED)(stage.regenerate)
