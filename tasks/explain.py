"""Find which steps broke which tests, and which lines make them fail."""

from prefect import task

from spanmend.stages import explain as stage
from spanmend.tasks.options import UNCACHED

explain = task(**UNCACHED)(stage.explain)
