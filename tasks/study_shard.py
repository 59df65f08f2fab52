"""Generate or audit one shard of a study's failures, and seal it."""

from prefect import task

from spanmend.studies.shards import work_on_shards
from spanmend.tasks.options import UNCACHED

study_shard = task(name="study_shard", task_run_name="{shard.name}", **UNCACHED)(work_on_shards)
