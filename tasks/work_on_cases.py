"""The outer task. It runs in a worker process, and a case's stages are nested in it."""

from functools import partial

from spanmend.runs.sharing import JobShard, in_hand
from spanmend.settings.vault import Vault
from spanmend.stages.job import Job
from spanmend.tasks.ask_model import ask_model
from spanmend.tasks.attempt_fix import attempt_fix
from spanmend.tasks.explain import explain
from spanmend.tasks.options import stage_task
from spanmend.tasks.plain import Pipeline, Tasks
from spanmend.tasks.regenerate import regenerate
from spanmend.tasks.replay_prefix import replay_prefix
from spanmend.tasks.run_agent import run_agent
from spanmend.tasks.seal import seal
from spanmend.tasks.span_search import span_search
from spanmend.tasks.verify import verify, verify_explanation


@partial(stage_task, task_run_name="{shard.name}")
def work_on_cases(shard: JobShard[Job], pipeline: Pipeline, vault: Vault) -> None:
    """Run the pipeline for one case, or for many small ones, whose stages are then plain calls."""
    tasks = _prefect_tasks(vault) if len(shard.jobs) == 1 else Tasks(vault)
    for job in in_hand(shard):
        pipeline(job, tasks)


def _prefect_tasks(vault: Vault) -> Tasks:
    return Tasks(
        vault=vault,
        replay_prefix=replay_prefix,
        explain=explain,
        verify_explanation=verify_explanation,
        span_search=span_search,
        regenerate=regenerate,
        attempt_fix=attempt_fix,
        ask_model=ask_model,
        run_agent=run_agent,
        verify=verify,
        seal=seal,
    )
