"""Find which steps broke which tests, and which lines make them fail."""

from spanmend.stages import explain as stage
from spanmend.tasks.options import stage_task

explain = stage_task(stage.explain)
