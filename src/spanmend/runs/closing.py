"""Finish a run or a study once its workers are done."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from math import fsum

from pydantic import BaseModel

from spanmend.files import write_model
from spanmend.models.exchange import Reply, read_exchanges
from spanmend.models.questions import Answer
from spanmend.records.folder import RunFolder
from spanmend.records.ledger import Ledger
from spanmend.records.locks import without_workers
from spanmend.records.manifest import Totals
from spanmend.records.seal import is_sealed
from spanmend.records.trace import Stopped
from spanmend.retries import PlainTask
from spanmend.runs.holding import Batch
from spanmend.runs.sharing import Work
from spanmend.settings.common import OutputSettings
from spanmend.settings.flows import Settings
from spanmend.settings.vault import Vault
from spanmend.stages.ask_model import ask_model
from spanmend.stages.budget import START
from spanmend.stages.job import Job
from spanmend.stages.open_case import OpenCase
from spanmend.stages.results import Answers, End
from spanmend.stages.seal import seal


def close_run(batch: Batch[OutputSettings, Work], vault: Vault) -> None:
    """End every case and write the totals. A case that no worker finished ends in `error`."""
    run, ledger = batch.run, Ledger(batch.run.path)
    stopped = ledger.stopped()
    why = f"the run stopped: {stopped}" if stopped else "its worker died, or could not seal it"
    with without_workers(run):
        for job in batch.jobs:
            if isinstance(job, Job) and not is_sealed(job.folder):
                _abandon(job, why, vault)
    ledger.remove()
    finished = {"finished": datetime.now(UTC), "totals": _totals(run), "stopped": stopped}
    write_model(run.manifest_file, run.manifest().model_copy(update=finished))


def _abandon(job: Job, why: str, vault: Vault) -> None:
    """The trace says so too, so that an exact replay will not begin the case either."""
    lost = dict.fromkeys(job.questions if job.wanted else (), Answer(error=why, ask_again=True))
    end = End("excluded", job.excluded) if job.excluded else End("error", why)
    with closing(OpenCase(job, Settings, vault, PlainTask(ask_model))) as case:
        if not job.excluded:
            case.trace.write(Stopped(at=START, kind="failure", message=why))
        seal(case, (Answers(end, lost),))


class _Counted(BaseModel):
    """The part of a result that the totals need. A study has too many to read them whole."""

    ended: str
    steps_executed: int


class _CountedLine(BaseModel):
    result: _Counted


def _results(run: RunFolder) -> Iterator[_Counted]:
    for id in run.manifest().definition.cases:
        yield _Counted.model_validate_json(run.case_folder(id).result_file.read_bytes())
    for shard in run.shards():
        with shard.file.open("rb") as lines:
            yield from (_CountedLine.model_validate_json(line).result for line in lines)


def _totals(run: RunFolder) -> Totals:
    ended: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    costs: list[float | None] = []
    for result in _results(run):
        ended[result.ended] += 1
        counts["steps_executed"] += result.steps_executed
    for id in run.manifest().definition.cases:
        for exchange in read_exchanges(run.case_folder(id).requests_file):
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
