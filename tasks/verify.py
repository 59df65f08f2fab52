"""Confirm a repair or an explanation, by a replay from the start."""

from spanmend.stages import verify as stage
from spanmend.stages import verify_explanation as for_explanations
from spanmend.tasks.options import stage_task

verify = stage_task(stage.verify)
verify_explanation = stage_task(for_explanations.verify_explanation, name="verify")
