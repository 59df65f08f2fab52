"""Write a case's result, and sign its files."""

from prefect import task

from spanmend.stages import seal as stage
from spanmend.tasks.options import UNCACHED

seal = task(**UNCACHED)(stage.seal)
