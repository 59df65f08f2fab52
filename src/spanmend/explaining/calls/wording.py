"""An explanation of tool calls in plain words."""

import json

from pydantic import JsonValue

from spanmend.records.explanation import CallCause, Changed, Explanation
from spanmend.text import count

_LONGEST_VALUE, _LONGEST_CALL = 120, 200


def headline(explanation: Explanation) -> str:
    causes = explanation.call_causes
    kind = {"extra_call": "harmful", "missing_call": "missing"}.get(explanation.kind, "wrong")
    own = [each for each in causes if each.kind == kind]
    who = "the user" if all(each.caller == "user" for each in own) else "the agent"
    noun = "call" if own[0].tool else "action"
    calls = f"a{'n' * (noun == 'action')} {noun}" if len(own) == 1 else count(len(own), noun)
    if kind == "missing":
        return f"{who} left out {calls}."
    if kind == "harmful":
        return f"{who} made {calls} too many." if own[0].tool else f"{who} took {calls} too many."
    if explanation.kind == "wrong_action":
        return f"{who} took the wrong action."
    is_one = sum(len(each.arguments) for each in own) == 1
    return f"{who} gave {calls} {'a wrong argument' if is_one else 'wrong arguments'}."


def name_cause(cause: CallCause, *, briefly: bool = True) -> str:
    """Say what must change. All of this was shown by execution."""
    tool = f"{'the user' + chr(39) + 's ' if cause.caller == 'user' else ''}{cause.tool}"
    if cause.kind == "missing":
        what = f"a call of {tool}" if cause.tool else f"`{_short(str(cause.call), _LONGEST_CALL)}`"
        return f"{what} is missing{f' before step {cause.before}' if cause.before else ''}"
    step = f"step {cause.steps[0]}{f' ({tool})' if cause.tool else ''}"
    if cause.kind == "harmful":
        return f"{step} must be dropped"
    if not cause.arguments:
        return f"{step} needed to be `{_short(str(cause.call), _LONGEST_CALL)}`"
    if not briefly:
        return f"{step} needed {'another value' if len(cause.arguments) == 1 else 'other values'}"
    return f"in {step}, {', '.join(name_change(*each) for each in cause.arguments.items())}"


def name_change(name: str, change: Changed) -> str:
    return f"{name} was {as_text(change.was)} and needed {as_text(change.needed)}"


def as_text(value: JsonValue, length: int = _LONGEST_VALUE) -> str:
    return _short(json.dumps(value, ensure_ascii=False), length)


def _short(text: str, length: int) -> str:
    return text if len(text := " ".join(text.split())) <= length else f"{text[:length]}..."
