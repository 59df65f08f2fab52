"""Keep a prefix, and let a policy go on from it."""

from spanmend.stages import regenerate as stage
from spanmend.tasks.options import stage_task

regenerate = stage_task(stage.regenerate)
