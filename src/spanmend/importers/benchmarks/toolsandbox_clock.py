"""The time zone of a ToolSandbox run. It is not logged, and the tools and milestones use it."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from pydantic import JsonValue

from spanmend.importers.protocol import Part

_FIELDS = ("year", "month", "day", "hour", "minute", "second")


class Trace(Part):
    """A call that succeeded."""

    tool_name: str
    arguments: dict[str, JsonValue]
    result: Any = None


def timezone_of(traces: list[Trace]) -> str | None:
    """The plainest zone in which every call gives what it gave."""
    fitting = (name for name, zone in _zones() if all(_fits(each, zone) for each in traces))
    return next(fitting, None)


def _zones() -> Iterator[tuple[str, tzinfo]]:
    yield "UTC", UTC
    names = sorted(name for name in available_timezones() if "/" in name)
    for name in sorted(names, key=lambda name: not name.startswith("Etc/")):
        yield name, ZoneInfo(name)


def _fits(trace: Trace, zone: tzinfo) -> bool:
    given: dict[str, Any] = dict(trace.arguments)
    try:
        match trace.tool_name:
            case "timestamp_to_datetime_info":
                local = datetime.fromtimestamp(given["timestamp"], zone)
                return all(getattr(local, field) == trace.result[field] for field in _FIELDS)
            case "datetime_info_to_timestamp":
                return bool(datetime(**given, tzinfo=zone).timestamp() == trace.result)
            case "shift_timestamp":
                local = datetime.fromtimestamp(given.pop("timestamp"), zone)
                return bool(abs((local + timedelta(**given)).timestamp() - trace.result) < 1)
            case "search_holiday" if trace.result is not None:
                return datetime.fromtimestamp(trace.result, zone).time() == time()
    except (LookupError, TypeError, ValueError, OverflowError, OSError):
        return False
    return True
