"""Flows whose parameters Prefect stores without their secrets, such as a token in `verify`."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow, State
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun

from spanmend.redaction.redactor import PLACEHOLDER, Redactor
from spanmend.settings.base import REMOVED, is_a_private_key

P = ParamSpec("P")
R = TypeVar("R")


class _RedactingFlow(Flow[P, R]):
    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return dict(without_secrets(super().serialize_parameters(parameters)))


def flow(name: str | None = None) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """In place of Prefect's decorator. The run folder holds the results, so none is persisted."""
    hooks: list[Any] = [forget_secrets]
    return lambda function: _RedactingFlow(
        function, name=name, persist_result=False, on_running=hooks, on_failure=[*hooks]
    )


def forget_secrets(flow: Flow[..., Any], flow_run: FlowRun, state: State) -> None:
    """A run that was started from the UI was stored before any of our code ran."""
    if (parameters := without_secrets(flow_run.parameters)) != flow_run.parameters:
        with get_client(sync_client=True) as client:
            client.update_flow_run(flow_run.id, parameters=parameters)


def without_secrets(value: Any) -> Any:
    """Settings refuse the mark that is left, so a copy of the run cannot go on without them."""
    if isinstance(value, dict):
        return {name: without_secrets(each) for name, each in value.items()}
    if isinstance(value, list):
        return [*map(without_secrets, value)]
    if not isinstance(value, str):
        return value
    if is_a_private_key(value):
        return REMOVED
    # A placeholder that the user typed names a variable, and stays.
    return PLACEHOLDER.sub(lambda m: m[0] if m[0] in value else REMOVED, Redactor().redact(value))
