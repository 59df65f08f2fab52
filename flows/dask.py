"""`--dask`: the cases on a cluster that shares the run folder. The signing key stays here."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from spanmend.errors import InputError, require_extra
from spanmend.runs import sharing
from spanmend.runs.elsewhere import for_elsewhere, sealed_here
from spanmend.runs.job import Job
from spanmend.runs.vault import Vault
from spanmend.tasks.stages import work_on_cases

_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER = 15, 600
_FEWEST_WORKERS_PLANNED_FOR = 4
"""A cluster may grow, and does so by the tasks that wait."""


@contextmanager
def cluster_at(address: str) -> Iterator[Any]:
    """Its task runner, connected."""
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


def work_on_cluster(runner: Any, jobs: list[Job], vault: Vault) -> None:
    workers = _workers_that_see(runner.client, jobs[0].run)
    jobs = for_elsewhere(jobs)
    keyless = vault.without_signing_key()

    def submit(shard: sharing.JobShard) -> Any:
        return runner.submit(work_on_cases, {"shard": shard, "vault": keyless})

    finishing = sharing.submitted(jobs, max(workers, _FEWEST_WORKERS_PLANNED_FOR), submit)
    key = vault.signing_key(jobs[0].settings)
    try:
        sharing.wait_for(
            ((shard, partial(sealed_here, shard, result, key)) for shard, result in finishing), jobs
        )
    finally:
        runner.client.close()  # which withdraws the tasks that still wait


def _workers_that_see(client: Any, run: Path) -> int:
    seen = client.run(Path.is_dir, run / "cases")
    if blind := [worker for worker, sees in seen.items() if not sees]:
        raise InputError(
            f"the Dask worker at {blind[0]} has no {run}; give an --out that every worker "
            "has at the same path"
        )
    return len(seen)
