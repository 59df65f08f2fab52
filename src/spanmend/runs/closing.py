"""Finish a run once its workers are done."""

from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from math import fsum

from spanmend.files import write_model
from spanmend.models.exchange import Reply, read_exchanges
from spanmend.records.folder import RunFolder
from spanmend.records.locks import without_workers
from spanmend.records.manifest import Totals
from spanmend.records.seal import is_sealed
from spanmend.runs.job import Batch
from spanmend.runs.ledger import Ledger
from spanmend.runs.vault import Vault
from spanmend.runs.work.case import CaseWork
from spanmend.runs.work.stages import Stages


def close_run(batch: Batch, vault: Vault) -> None:
    """Every case ends: one that no worker finished ends in `error`."""
    run, ledger = batch.run, Ledger(batch.run.path)
    stopped = ledger.stopped()
    why = f"the run stopped: {stopped}" if stopped else "its worker died, or could not seal it"
    with without_workers(run):
        for job in batch.jobs:
            if not is_sealed(job.folder):
                with closing(CaseWork(job, job.settings, Stages(vault=vault))) as work:
                    work.abandon(why)
                    work.seal()
    ledger.remove()
    finished = {"finished": datetime.now(UTC), "totals": _totals(run), "stopped": stopped}
    write_model(run.manifest_file, run.manifest().model_copy(update=finished))


def _totals(run: RunFolder) -> Totals:
    ended: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    costs: list[float | None] = []
    for folder in run.case_folders():
        result = folder.result()
        ended[result.ended] += 1
        counts["steps_executed"] += result.steps_executed
        for exchange in read_exchanges(folder.requests_file):
            counts["repeated_decisions" if exchange.repeated else "requests"] += 1
            counts["failed_requests"] += bool(exchange.error) and not exchange.repeated
            if exchange.reply and not exchange.repeated:
                counts.update(_tokens(exchange.reply))
                costs.append(exchange.reply.cost)
    cost = None if None in costs else fsum(filter(None, costs))
    whole = {"cases": ended.total(), "ended": ended, "errored_cases": ended["error"], "cost": cost}
    return Totals.model_validate({**counts, **whole})


def _tokens(reply: Reply) -> dict[str, int]:
    return {"input_tokens": reply.input_tokens or 0, "output_tokens": reply.output_tokens or 0}
