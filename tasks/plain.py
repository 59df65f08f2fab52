"""The tasks that a case's pipeline calls. This module imports no Prefect."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import TypeVar

from spanmend.explaining.files import Finding
from spanmend.fixing.loop import Fix
from spanmend.proposers.protocol import Span
from spanmend.records.result import Result
from spanmend.records.search import Repair
from spanmend.retries import PlainTask, Retryable
from spanmend.settings.flows import (
    AttemptSettings,
    ExplainingSettings,
    RecordingSettings,
    RepairSettings,
    RunSettings,
    Settings,
)
from spanmend.settings.vault import Vault
from spanmend.stages.ask_model import AskModel, ask_model
from spanmend.stages.attempt_fix import attempt_fix
from spanmend.stages.explain import explain
from spanmend.stages.job import Job
from spanmend.stages.open_case import OpenCase
from spanmend.stages.regenerate import regenerate
from spanmend.stages.replay_prefix import replay_prefix
from spanmend.stages.results import Confirmation, Explained, Replay, SearchResult, StageResult
from spanmend.stages.run_agent import run_agent
from spanmend.stages.seal import seal
from spanmend.stages.span_search import FixLoop, span_search
from spanmend.stages.verify import verify
from spanmend.stages.verify_explanation import verify_explanation

S = TypeVar("S", bound=Settings)
_ATTEMPT_FIX, _ASK_MODEL = PlainTask(attempt_fix), PlainTask(ask_model)


@dataclass(frozen=True)
class Tasks:
    """By default each is its stage, called plainly. `work_on_cases` puts in Prefect's tasks."""

    vault: Vault = field(default_factory=Vault)
    replay_prefix: Callable[[OpenCase[RecordingSettings]], Replay] = replay_prefix
    explain: Callable[[OpenCase[ExplainingSettings], Replay], Finding | None] = explain
    verify_explanation: Callable[[OpenCase[ExplainingSettings], Finding], Explained | None] = (
        verify_explanation
    )
    span_search: Callable[[OpenCase[RepairSettings], Replay, FixLoop], SearchResult] = span_search
    regenerate: Callable[[OpenCase[RepairSettings], Replay], SearchResult] = regenerate
    attempt_fix: Retryable[[OpenCase[AttemptSettings], Replay, Span], Fix] = _ATTEMPT_FIX
    ask_model: AskModel = _ASK_MODEL
    run_agent: Callable[[OpenCase[RunSettings]], Replay] = run_agent
    verify: Callable[[OpenCase[AttemptSettings], Repair], Confirmation | None] = verify
    seal: Callable[[OpenCase[Settings], tuple[StageResult, ...]], Result] = seal

    def open(self, job: Job, kind: type[S]) -> closing[OpenCase[S]]:
        return closing(OpenCase(job, kind, self.vault, self.ask_model))


Pipeline = Callable[[Job, Tasks], None]
"""One of the functions of flows/pipelines.py."""
