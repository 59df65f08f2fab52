"""The spans in OpenTelemetry's OTLP JSON, gathered by trace."""

import base64
import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, AliasPath, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from spanmend.errors import InputError, describe_invalid
from spanmend.importers.harnesses.chat import Row
from spanmend.importers.harnesses.toolbox import fields_of

_HAS_A_REMOTE_PARENT = 0x200


def _as_hex(id: str) -> str:
    """OTLP asks for hex, but protobuf's own JSON writer gives base64."""
    is_hex = re.fullmatch("[0-9a-fA-F]*", id)
    return id.lower() if is_hex else base64.b64decode(id, altchars=b"-_", validate=True).hex()


def _attributes(pairs: Any) -> dict[str, Any]:
    if not isinstance(pairs, list):
        raise ValueError("it should be a list of keys and values")
    return {str(pair.get("key")): _value(pair.get("value")) for pair in map(fields_of, pairs)}


def _value(tagged: Any) -> Any:
    kind, value = next(((k, v) for k, v in fields_of(tagged).items() if v is not None), ("", None))
    values = fields_of(value).get("values") if kind.startswith(("kvlist", "array")) else None
    if kind.startswith("kvlist"):
        return _attributes(values or [])
    if kind.startswith("array"):
        return [*map(_value, values)] if isinstance(values, list) else []
    return int(str(value)) if kind.startswith("int") else value


_Id = Annotated[str, AfterValidator(_as_hex)]


class _Message(Row):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class Span(_Message):
    trace_id: _Id = Field(min_length=1)
    span_id: _Id = Field(min_length=1)
    parent_span_id: _Id = ""
    flags: int = 0
    start_time_unix_nano: int
    end_time_unix_nano: int = 0
    attributes: Annotated[dict[str, Any], BeforeValidator(_attributes)] = Field(
        default_factory=dict
    )
    status_code: int | str = Field(0, validation_alias=AliasPath("status", "code"))

    @property
    def has_failed(self) -> bool:
        return self.status_code in (2, "2", "STATUS_CODE_ERROR")

    @property
    def is_the_first_of_its_process(self) -> bool:
        return not self.parent_span_id.strip("0") or bool(self.flags & _HAS_A_REMOTE_PARENT)


class _Scope(_Message):
    spans: list[Span] = Field(default_factory=list)


class _Resource(_Message):
    scope_spans: list[_Scope] = Field(default_factory=list)


class _Batch(_Message):
    resource_spans: list[_Resource] = Field(default_factory=list)


Trace = dict[str, Span]
"""Its spans by id, so that one which was exported twice counts once."""


def _batches(document: Any) -> list[Any]:
    return document if isinstance(document, list) else [document]


def holds_spans(document: Any) -> bool:
    return any(
        isinstance(batch, dict) and ("resourceSpans" in batch or "resource_spans" in batch)
        for batch in _batches(document)
    )


def traces_in(document: Any) -> dict[str, Trace]:
    """Read one batch or a list of them. Raises InputError."""
    traces: dict[str, Trace] = {}
    for number, given in enumerate(_batches(document), 1):
        try:
            batch = _Batch.model_validate(given)
        except ValidationError as error:
            raise InputError(f"batch {number}: {describe_invalid(error)}") from None
        for scope in (each for resource in batch.resource_spans for each in resource.scope_spans):
            for span in scope.spans:
                traces.setdefault(span.trace_id, {})[span.span_id] = span
    return traces


def ancestors(span: Span, trace: Trace) -> Iterator[Span]:
    """The nearest comes first. A damaged trace may have a cycle."""
    seen = {span.span_id}
    while span.parent_span_id in trace and span.parent_span_id not in seen:
        span = trace[span.parent_span_id]
        seen.add(span.span_id)
        yield span
