"""Flows whose parameters Prefect stores without their secrets, such as a token in `verify`.

Their failures name the fields of the form, and not the flags of the command.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast, get_type_hints

from prefect import Flow, State
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ParameterTypeError
from prefect.states import Failed
from pydantic import BaseModel

from spanmend.errors import SpanmendError
from spanmend.redaction.redactor import PLACEHOLDER, Redactor
from spanmend.settings.base import REMOVED, is_a_private_key
from spanmend.settings.form import in_a_forms_words
from spanmend.text import printable

P = ParamSpec("P")
R = TypeVar("R")


class _RedactingFlow(Flow[P, R]):
    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return dict(without_secrets(super().serialize_parameters(parameters)))

    def with_options(self, **options: Any) -> Flow[P, R]:
        """Prefect's copy is of its own class."""
        (copy := super().with_options(**options)).__class__ = type(self)
        return copy

    def validate_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        try:
            return super().validate_parameters(parameters)
        except ParameterTypeError as error:
            raise ParameterTypeError(in_a_forms_words(str(error), _settings_of(self.fn))) from None


def flow(name: str | None = None) -> Callable[[Callable[P, R]], Flow[P, Any]]:
    """In place of Prefect's decorator. The run folder holds the results, so none is persisted."""
    hooks: list[Any] = [forget_secrets]
    return lambda function: _RedactingFlow(
        _failing_in_words(function),
        name=name,
        persist_result=False,
        on_running=hooks,
        on_failure=[*hooks],
    )


def _failing_in_words(function: Callable[P, R]) -> Callable[P, Any]:
    """A user's mistake gets no traceback in the UI. Whoever called the flow still has it raised."""

    @wraps(function)
    def worded(*arguments: P.args, **keywords: P.kwargs) -> Any:
        try:
            return function(*arguments, **keywords)
        except SpanmendError as error:
            typed = repr((arguments, keywords))
            message = in_a_forms_words(printable(error), _settings_of(function), typed)
            return Failed(message=message, data=error)

    return worded


def _settings_of(function: Callable[..., object]) -> type[BaseModel]:
    return cast(type[BaseModel], get_type_hints(function)["settings"])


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
