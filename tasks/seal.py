"""Write a case's result, and sign its files."""

from spanmend.stages import seal as stage
from spanmend.tasks.options import stage_task

seal = stage_task(stage.seal)
