"""Serve every flow from this process. deployments/prefect.yaml gives the same to a work pool."""

import asyncio
import signal
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from prefect import Flow, State
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.schedules import CronSchedule
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

from spanmend.blocks.model_endpoint import ModelEndpoint
from spanmend.blocks.run_store import RunStore
from spanmend.blocks.sandbox import Sandbox
from spanmend.blocks.signing_key import SigningKey
from spanmend.errors import InputError, SpanmendError, describe_invalid
from spanmend.flows import cases, learning, scheduled, studies
from spanmend.flows.parameters import forget_secrets, without_secrets
from spanmend.runs import workers
from spanmend.sandboxes.scratch import scratch_folder
from spanmend.settings.flows import Settings

_SECONDS_BETWEEN_LOOKS = 3

Say = Callable[[str], None]


@dataclass(frozen=True)
class Timetable:
    settings: Settings
    cron: str
    """Empty for no schedule."""
    timezone: str

    def options(self, flow: str) -> dict[str, Any]:
        """Only what was given is stored, so that no default goes stale on the server."""
        given = self.settings.model_dump(mode="json", exclude_unset=True)
        if secret := [name for name, value in given.items() if without_secrets(value) != value]:
            raise InputError(
                f"{flow}: `{secret[0]}` holds a secret, which Prefect would keep. Put it in "
                "a variable, write [secret:NAME] in its place, and list NAME under `secret`"
            )
        return {"parameters": {"settings": given}, "schedules": self._schedules()}

    def _schedules(self) -> list[CronSchedule]:
        try:
            return [CronSchedule(cron=self.cron, timezone=self.timezone)] if self.cron else []
        except ValidationError as error:
            raise InputError(describe_invalid(error)) from None


def deployments(
    inbox: Timetable, corpus: Timetable
) -> Iterator[tuple[Flow[..., Any], dict[str, Any]]]:
    """Each flow, with what its deployment adds to it."""
    for flow in (cases.replay, cases.explain, cases.repair, cases.fix, cases.run):
        yield flow, {}
    yield studies.controlled, {}
    yield studies.audit, {}
    yield learning.learn, {}
    for name, timed in (("explain", scheduled.explain_inbox), ("repair", scheduled.repair_inbox)):
        if inbox.settings.flow == name:
            yield timed, inbox.options(timed.name)
        else:  # so that the schedule of an earlier `serve` goes
            inputs = inbox.settings.model_dump(include={"inputs"})
            yield timed, {"parameters": {"settings": inputs}, "schedules": []}
    yield scheduled.replay_corpus, corpus.options(scheduled.replay_corpus.name)


def serve_flows(
    served: list[tuple[Flow[..., Any], dict[str, Any]]], ready: Callable[[], None], say: Say
) -> None:
    """Until Ctrl-C or SIGTERM, which cancel the runs under way and pause the schedules."""
    with scratch_folder() as private:
        _serve(_runner_in(private), served, ready, say)


def _runner_in(folder: Path) -> Runner:
    """Prefect would use /tmp/runner_storage, which belongs to the first user who makes it."""
    usual, tempfile.tempdir = tempfile.tempdir, str(folder)
    try:
        return Runner("spanmend", query_seconds=_SECONDS_BETWEEN_LOOKS, prefetch_seconds=0)
    finally:
        tempfile.tempdir = usual


def _serve(
    runner: Runner,
    served: list[tuple[Flow[..., Any], dict[str, Any]]],
    ready: Callable[[], None],
    say: Say,
) -> None:
    tell: list[Any] = [partial(_tell, say)]
    try:
        for block in (ModelEndpoint, RunStore, Sandbox, SigningKey):
            block.register_type_and_schema()
        for flow, options in served:
            hooked = flow.with_options(
                on_running=[_end_with_serve, forget_secrets, *tell],
                on_completion=tell,
                on_failure=[forget_secrets, *tell],
                on_cancellation=tell,
                on_crashed=tell,
            )
            runner.add_flow(
                hooked, flow.name, entrypoint_type=EntrypointType.MODULE_PATH, **options
            )
        signal.signal(signal.SIGINT, runner.handle_sigterm)
        ready()
        asyncio.run(runner.start())
    except Exception as error:
        raise SpanmendError(f"the Prefect server can no longer be used: {error}") from None


def _end_with_serve(flow: Flow[..., Any], flow_run: FlowRun, state: State) -> None:
    """Runs in the flow run's process, which is to `serve` what a worker is to a run."""
    workers.initialise()


def _tell(say: Say, flow: Flow[..., Any], flow_run: FlowRun, state: State) -> None:
    why = f": {state.message}" if state.message else ""
    say(f"{state.timestamp:%Y-%m-%d %H:%M:%S %Z}  {flow.name} {flow_run.name}  {state.name}{why}")
