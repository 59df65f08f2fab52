"""The two ends of a flow run: the folder that it works in, and the state in which it ends."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar, cast

from prefect import State
from prefect.client.orchestration import SyncPrefectClient
from prefect.context import FlowRunContext
from prefect.logging import get_run_logger
from prefect.states import Completed, Failed

from spanmend.blocks.named import VAULT
from spanmend.errors import EveryCaseErred
from spanmend.flows.artifacts import show, show_run
from spanmend.flows.finish import finish
from spanmend.records.folder import RunFolder
from spanmend.runs.holding import Batch, Start
from spanmend.runs.sharing import Work
from spanmend.settings.common import OutputSettings
from spanmend.text import count, printable

B = TypeVar("B", bound=Batch[OutputSettings, Work])
WITH_PROBLEMS = "CompletedWithErrors"


def flow_runs_start() -> Start:
    """Retry and Resume leave a flow run its id and its start, and so lead to the same folder."""
    context = FlowRunContext.get()
    assert context and context.flow_run
    # The context's copy of the flow run is from before its start.
    stored = cast(SyncPrefectClient, context.client).read_flow_run(context.flow_run.id)
    time = (stored.start_time or datetime.now(UTC)).astimezone(UTC)
    return Start(time, stored.id.hex[-4:], is_again=stored.run_count > 1)


@contextmanager
def announced(opening: AbstractContextManager[B]) -> Iterator[B]:
    """Open a run, and name its folder in the UI before any work is done."""
    with opening as batch:
        path = batch.run.path
        get_run_logger().info("The run folder is %s", printable(path))
        show("folder", "The run folder. Retry and Resume go on with it.", path=path)
        yield batch


def conclude(batch: Batch[OutputSettings, Work], unread: int = 0) -> State[Any]:
    """Finish the run, and give the flow run's last state, whose result is the run folder.

    `unread` counts bad input that the run itself never saw.
    """
    run = RunFolder(Path(finish(batch, VAULT, show_run)))
    totals = (manifest := run.manifest()).totals
    assert totals
    commonest = sorted(totals.ended.items(), key=lambda each: -each[1])
    endings = ", ".join(f"{cases} {ended.replace('_', ' ')}" for ended, cases in commonest)
    message = f"{count(totals.cases, 'case')}: {endings}."
    if rejected := len(manifest.rejected) + unread:
        message += f" {count(rejected, 'part')} of the input could not be read."
    if totals.errored_cases and totals.errored_cases == totals.cases - totals.ended.get(
        "excluded", 0
    ):
        return Failed(message=message, data=EveryCaseErred(message, run.path))
    name = WITH_PROBLEMS if rejected or totals.errored_cases else "Completed"
    return Completed(name=name, message=message, data=str(run.path))
