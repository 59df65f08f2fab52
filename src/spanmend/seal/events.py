"""Events, and the rules on a stream of them."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from spanmend.errors import describe_invalid
from spanmend.seal.encoding import RecordFault, decode, encode

_Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]
_LEFT_OUT_WHEN_EMPTY = ("causation_id", "principal", "origin_instance_id", "trace_id", "span_id")


class Event(BaseModel):
    """Every field has a default, and unknown ones are dropped: encoding again shows both faults."""

    model_config = ConfigDict(frozen=True, strict=True)

    stream: str = ""
    seq: _Int64 = 0
    time: _Int64 = 0
    type: str = ""
    actor: str = ""
    payload: dict[str, Any] = Field(default_factory=dict)
    schema_version: _Int64 = 0
    causation_id: str = ""
    principal: str = ""
    origin_instance_id: str = ""
    trace_id: str = ""
    span_id: str = ""

    def encoded(self) -> bytes:
        return encode({k: v for k, v in vars(self).items() if v or k not in _LEFT_OUT_WHEN_EMPTY})

    def __str__(self) -> str:
        return f"event {self.seq} ({self.type})"


def read_events(carried: Sequence[bytes]) -> list[Event]:
    if not carried:
        raise RecordFault("chain.empty", "there are no events")
    events: list[Event] = []
    for number, data in enumerate(carried, 1):
        try:
            event = _read_event(data)
        except RecordFault as fault:
            raise RecordFault(fault.code, f"event {number} is malformed") from None
        if events and event.stream != events[0].stream:
            raise RecordFault("chain.stream_mismatch", f"{event} belongs to another stream")
        if event.seq <= (events[-1].seq if events else 0):
            raise RecordFault("chain.non_monotonic_seq", f"{event} is out of order")
        events.append(event)
    return events


def check_governance(events: Sequence[Event]) -> None:
    """Every action that ended was admitted first, and none was also rejected."""
    rejected = {_id(event, "call") for event in events if event.type == "dispatch.rejected"}
    admitted = set()
    for event in events:
        call = _id(event, "call")
        if event.type == "dispatch.start" and call is not None:
            admitted.add(call)
        elif event.type == "dispatch.end" and call is not None and call in rejected:
            raise RecordFault(
                "gov.admission_denied_but_executed", f"{event} ends a rejected action"
            )
        elif event.type == "dispatch.end" and call not in admitted:
            raise RecordFault("gov.unadmitted_action", f"{event} ends an action that never started")


def count_grounded_successes(events: Sequence[Event]) -> int:
    """Raises a Fault for a success that is not bound to a check that passed."""
    checks = [event for event in events if event.type == "check.recorded"]
    passed = {_id(check, "check") for check in checks if check.payload.get("passed") is True}
    outcomes = [event for event in events if event.type == "outcome.recorded"]
    successes = [event for event in outcomes if event.payload.get("result") == "success"]
    for success in successes:
        if _id(success, "check") not in passed - {None}:
            raise RecordFault(
                "shallow.no_ground_truth", f"{success} claims a success that no check backs"
            )
    return len(successes)


def _read_event(data: bytes) -> Event:
    try:
        event = Event.model_validate(decode(data))
    except ValidationError as error:
        raise RecordFault("enc.decode", describe_invalid(error)) from None
    if not _is_payload_value(event.payload) or event.encoded() != data:
        raise RecordFault("enc.non_canonical_cbor", "not the canonical form of an event")
    if event.actor not in ("agent", "human", "system"):
        raise RecordFault("enc.invalid_actor", "an unknown actor")
    return event


def _is_payload_value(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_payload_value(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_payload_value, value))
    if type(value) is int:
        return -(2**63) <= value < 2**63
    return value is None or type(value) in (str, bytes, bool)


def _id(event: Event, name: str) -> int | None:
    value = event.payload.get(name)
    return value if type(value) is int else None
