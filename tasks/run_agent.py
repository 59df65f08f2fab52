"""Let an agent work on a goal, and check its claim."""

from prefect import task

from spanmend.stages import run_agent as stage
from spanmend.tasks.options import UNCACHED

run_agent = task(**UNCACHED)(stage.run_agent)
