"""Make one attempt of the fix loop. This task's retries are the loop."""

from spanmend.stages import attempt_fix as stage
from spanmend.tasks.options import raised_try_again, stage_task

attempt_fix = stage_task(stage.attempt_fix, retry_condition_fn=raised_try_again)
