"""Make one attempt of the fix loop. This task's retries are the loop."""

from prefect import task

from spanmend.stages import attempt_fix as stage
from spanmend.tasks.options import UNCACHED, raised_try_again

attempt_fix = task(retry_condition_fn=raised_try_again, **UNCACHED)(stage.attempt_fix)
