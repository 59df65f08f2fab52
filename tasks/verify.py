"""Confirm a repair or an explanation, by a replay from the start."""

from prefect import task

from spanmend.stages import verify as stage
from spanmend.stages import verify_explanation as for_explanations
from spanmend.tasks.options import UNCACHED

verify = task(**UNCACHED)(stage.verify)
verify_explanation = task(name="verify", **UNCACHED)(for_explanations.verify_explanation)
