"""Find the shortest span whose replacement makes the check pass."""

from prefect import task

from spanmend.stages import span_search as stage
from spanmend.tasks.options import UNCACHED

span_search = task(**UNCACHED)(stage.span_search)
