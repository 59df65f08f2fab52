"""tau2's tools run in this process, so what a results file asks of them is looked at first."""

import re
from typing import Any

from spanmend.errors import EnvironmentFailure

_SMALL_POWER = re.compile(r"\*\* *-?\d{1,3}(?:\.\d+)?(?![\d.])")


def check_task(task: Any) -> None:
    """tau2 looks these functions up by name on its toolkits, private ones included."""
    initial, criteria = task.initial_state, task.evaluation_criteria
    calls = [
        *((initial and initial.initialization_actions) or []),
        *((criteria and criteria.env_assertions) or []),
    ]
    for call in calls:
        if call.func_name.startswith("_") or call.func_name == "use_tool":
            raise EnvironmentFailure(f"the task calls {call.func_name}, which is not for tasks")
    history = (initial and initial.message_history) or []
    earlier = [call for message in history for call in getattr(message, "tool_calls", None) or []]
    for call in (*earlier, *((criteria and criteria.actions) or [])):
        check_call(call)


def check_call(call: Any) -> None:
    """`calculate` evaluates arithmetic in Python, where 9**9**9 never ends."""
    expression = str(call.arguments.get("expression")) if call.name == "calculate" else ""
    powers = expression.count("**")
    if powers and (
        powers != len(_SMALL_POWER.findall(expression))
        or re.search(r"\*\*[\d. -]*\*\*", expression)
        or powers > 2
    ):
        raise EnvironmentFailure(f"refused to calculate {expression[:80]}: it might never end")
