"""Let an agent work on a goal, and check its claim."""

from spanmend.stages import run_agent as stage
from spanmend.tasks.options import stage_task

run_agent = stage_task(stage.run_agent)
