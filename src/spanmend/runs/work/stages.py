"""How the stages are run: as plain calls, or as the Prefect tasks that wrap them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from spanmend.repeat import Repeat, repeat_plainly
from spanmend.runs.model_access import KeySource, key_from_variable

Stage = Callable[[Callable[[], None]], Any]


def _call(stage: Callable[[], None]) -> None:
    stage()


@dataclass(frozen=True)
class Stages:
    replay_prefix: Stage = _call
    span_search: Stage = _call
    verify: Stage = _call
    seal: Stage = _call
    attempt_fix: Repeat = repeat_plainly
    ask_model: Repeat = repeat_plainly
    api_key: KeySource = key_from_variable
