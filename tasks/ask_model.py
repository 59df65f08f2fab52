"""Send one request. This task's retries wait out a busy endpoint."""

from spanmend.stages import ask_model as stage
from spanmend.tasks.options import raised_try_again, stage_task

ask_model = stage_task(stage.ask_model, retry_condition_fn=raised_try_again)
