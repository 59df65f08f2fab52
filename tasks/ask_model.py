"""Send one request. This task's retries wait out a busy endpoint."""

from prefect import task

from spanmend.stages import ask_model as stage
from spanmend.tasks.options import UNCACHED, raised_try_again

ask_model = task(retry_condition_fn=raised_try_again, **UNCACHED)(stage.ask_model)
