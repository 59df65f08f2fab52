"""An explanation of tool calls in plain words."""

import json

from pydantic import JsonValue

from spanmend.explaining.lines import common_length
from spanmend.records.explanation import CallCause, Changed, Explanation
from spanmend.text import count

_LONGEST_VALUE, _LONGEST_CALL = 120, 200
_KINDS = ("wrong", "harmful", "missing")
_CALLERS = {"assistant": "the agent", "user": "the user"}


def headline(explanation: Explanation) -> str:
    causes = explanation.call_causes
    if all((each.kind, each.caller) == ("missing", "user") for each in causes):
        calls = "a call" if len(causes) == 1 else "calls"
        return f"the user did not make {calls} that only the user can make."
    sentences = []
    for caller, who in _CALLERS.items():
        groups = ([e for e in causes if (e.caller, e.kind) == (caller, kind)] for kind in _KINDS)
        if deeds := [_deed(own) for own in groups if own]:
            sentences.append(f"{who} {', and '.join(deeds)}")
    return f"{'; '.join(sentences)}."


def _deed(causes: list[CallCause]) -> str:
    """Say what was done in causes of one kind."""
    noun, one = ("call", "a call") if causes[0].tool else ("action", "an action")
    some = one if len(causes) == 1 else count(len(causes), noun)
    if causes[0].kind == "missing":
        return f"left out {some}"
    if causes[0].kind == "harmful":
        return f"{'made' if causes[0].tool else 'took'} {some} too many"
    if not (arguments := sum(len(each.arguments) for each in causes)):
        return f"took {'the wrong action' if len(causes) == 1 else f'{len(causes)} wrong actions'}"
    return f"gave {some} {'a wrong argument' if arguments == 1 else 'wrong arguments'}"


def name_cause(cause: CallCause, *, briefly: bool = True) -> str:
    """Say what must change. All of this was shown by execution."""
    tool = f"the user's {cause.tool}" if cause.caller == "user" else cause.tool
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
    old, new = as_json(change.was), as_json(change.needed)
    if (alike := common_length(old, new)) > _LONGEST_VALUE * 3 // 4:  # or they would be cut alike
        old, new = (f"...{text[alike - _LONGEST_VALUE // 4 :]}" for text in (old, new))
    was = "was left out" if change.absent == "was" else f"was {_cut(old)}"
    needed = "to be left out" if change.absent == "needed" else _cut(new)
    return f"{name} {was} and needed {needed}"


def as_json(value: JsonValue) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def as_text(value: JsonValue) -> str:
    return _cut(as_json(value))


def _short(text: str, length: int) -> str:
    return _cut(" ".join(text.split()), length)


def _cut(text: str, length: int = _LONGEST_VALUE) -> str:
    return text if len(text) <= length else f"{text[:length]}..."
