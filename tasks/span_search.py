"""Find the shortest span whose replacement makes the check pass."""

from spanmend.stages import span_search as stage
from spanmend.tasks.options import stage_task

span_search = stage_task(stage.span_search)
