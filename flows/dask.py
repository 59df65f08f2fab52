"""`--dask`: the cases on a cluster that shares the run folder. The signing key stays here."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.settings import get_current_settings

from spanmend.errors import InputError, require_extra
from spanmend.runs import sharing
from spanmend.runs.elsewhere import leased, sealed_here
from spanmend.settings.vault import Vault
from spanmend.stages.job import Job
from spanmend.tasks.plain import Pipeline
from spanmend.tasks.work_on_cases import work_on_cases

_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER = 15, 600
_FEWEST_WORKERS_PLANNED_FOR = 4
"""A cluster may grow, and does so by the tasks that wait."""


@contextmanager
def cluster_at(address: str) -> Iterator[Any]:
    """Connect to the cluster, and give its task runner."""
    require_extra("dask", "--dask needs", "prefect_dask")
    from prefect_dask import DaskTaskRunner

    logging.getLogger("distributed").setLevel(logging.ERROR)
    runner = DaskTaskRunner(address=address, client_kwargs={"timeout": _SECONDS_TO_CONNECT})
    with ExitStack() as stack:
        try:
            stack.enter_context(runner).client.wait_for_workers(1, _SECONDS_FOR_A_WORKER)
        except (OSError, ValueError) as error:
            raise InputError(f"the Dask scheduler at {address} cannot be used: {error}") from None
        yield runner


def work_on_cluster(runner: Any, pipeline: Pipeline, jobs: Sequence[Job], vault: Vault) -> None:
    workers = max(_ready_workers(runner.client, jobs[0].run), _FEWEST_WORKERS_PLANNED_FOR)
    key, keyless = vault.signing_key(jobs[0].settings), vault.without_signing_key()

    def submit(shard: sharing.JobShard[Job]) -> Any:
        return runner.submit(
            work_on_cases, {"shard": shard, "pipeline": pipeline, "vault": keyless}
        )

    # Closing the client withdraws the tasks that still wait.
    with leased(jobs, key) as sent, closing(runner.client):
        finishing = sharing.submitted(sent, workers, submit)
        sharing.wait_for(
            ((shard, partial(sealed_here, shard.jobs, result, key)) for shard, result in finishing),
            sent,
        )


def _ready_workers(client: Any, run: Path) -> int:
    lacks = client.run(_lack, run, get_current_settings().api.url)
    for worker, lack in lacks.items():
        if lack:
            raise InputError(f"the Dask worker at {worker} {lack}")
    return len(lacks)


def _lack(run: Path, server: str) -> str | None:
    if not (run / "cases").is_dir():
        return f"has no {run}; give an --out that every worker has at the same path"
    with SyncPrefectClient(server) as prefect:
        trouble = prefect.api_healthcheck()
    if trouble:
        return f"cannot reach Prefect at {server}; set PREFECT_API_URL to a server that it can"
    return None
