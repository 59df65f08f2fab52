"""The optional protocols of an environment whose actions are tool calls.

A call that a tool refuses exits with another code than 0. `only_reads` says which calls only read.
"""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from pydantic import JsonValue

from spanmend.cases.actions import ToolCall
from spanmend.environments.protocol import Environment, Live

BeyondCalls = Literal["stopped_early", "not_said"]
_AN_ID = re.compile(r"(?:^|_)id$|[a-z]Id$")


class Record(NamedTuple):
    """One that does not exist is None."""

    at_start: JsonValue
    now: JsonValue


@runtime_checkable
class NamingRecords(Protocol):
    """An Environment may be this too. Otherwise a call's record is its first id, by name."""

    def record_named_by(self, call: ToolCall) -> str | None:
        """Give a name that is equal for calls on one record, such as one order."""


@runtime_checkable
class HoldingRecords(Protocol):
    """A Live may be this too. Then an explanation shows the records that end up wrong."""

    def records(self) -> Mapping[str, Record] | None:
        """Give at least those that have changed, by name. It changes nothing."""


@runtime_checkable
class JudgingMoreThanCalls(Protocol):
    """An Environment may be this too, if a run can fail whatever its calls."""

    def beyond_calls(self) -> BeyondCalls | None:
        """Say which kind of failure `beyond_repair` names."""


def is_named_as_an_id(argument: str) -> bool:
    return bool(_AN_ID.search(argument))


def record_named_by(environment: Environment, call: ToolCall) -> str | None:
    if isinstance(environment, NamingRecords):
        return environment.record_named_by(call)
    names = sorted(filter(is_named_as_an_id, call.arguments))
    return f"{names[0]} {call.arguments[names[0]]}" if names else None


def records_of(live: Live) -> Mapping[str, Record] | None:
    return live.records() if isinstance(live, HoldingRecords) else None


def beyond_calls(environment: Environment) -> BeyondCalls | None:
    return environment.beyond_calls() if isinstance(environment, JudgingMoreThanCalls) else None
