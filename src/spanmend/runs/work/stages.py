"""How the stages are run: as plain calls, or as the Prefect tasks that wrap them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from spanmend.repeat import Repeat, repeat_plainly
from spanmend.runs.vault import Vault

Stage = Callable[[Callable[[], None]], Any]


def _call(stage: Callable[[], None]) -> None:
    stage()


@dataclass(frozen=True)
class Stages:
    replay_prefix: Stage = _call
    span_search: Stage = _call
    run_agent: Stage = _call
    verify: Stage = _call
    seal: Stage = _call
    attempt_fix: Repeat = repeat_plainly
    ask_model: Repeat = repeat_plainly
    vault: Vault = field(default_factory=Vault)
