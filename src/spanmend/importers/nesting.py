"""The limit on how deeply parsed values may nest."""

from typing import Any

from spanmend.cases.actions import ToolCall
from spanmend.cases.case import Case

_MAX_DEPTH = 300
_MAX_DEPTH_IN_A_CASE = 250
TOO_DEEP = "nested too deeply"


def nests_too_deeply(value: Any, depth: int = _MAX_DEPTH) -> bool:
    """Tells, without recursion, whether code that walks the value could run out of stack."""
    level = [value]
    for _ in range(depth + 1):
        parents = (each for each in level if isinstance(each, dict | list | tuple))
        level = [child for each in parents for child in _children(each)]
        if not level:
            return False
    return True


def is_too_deep_to_write(case: Case) -> bool:
    """Tells whether a case is too deep for pydantic, which reads more levels than it writes."""
    calls = (each for each in (*case.actions, *case.reference) if isinstance(each, ToolCall))
    values = [*dict(case.environment).values(), *(call.arguments for call in calls)]
    return nests_too_deeply(values, _MAX_DEPTH_IN_A_CASE + 1)


def _children(parent: Any) -> Any:
    return parent.values() if isinstance(parent, dict) else parent
