"""SWE-agent's calls in chat messages and in ATIF, as the actions that it ran."""

import re
from collections.abc import Iterator
from shlex import join

from spanmend.importers.harnesses.chat_calls import ChatCall, tagged_call
from spanmend.importers.harnesses.swe_agent_tools import SweAgentTurn, turn_shown
from spanmend.importers.harnesses.swe_agent_words import EDITORS, VIEWERS
from spanmend.importers.harnesses.toolbox import LoggedCall, Pairs

_RAW = "swe_agent_action"
_FENCE = re.compile(r"^```(\S*)[^\S\n]*$", re.MULTILINE)
# Its tools' arguments, in the order in which they are written after the tool's name.
_POSITIONAL = (
    *("command", "path", "file_path", "filename", "file_name", "search_term", "file", "dir"),
    *("line_number", "search", "replace", "replace-all", "text", "line"),
)
_BLOCKED = re.compile(
    r"(?:vim?|emacs|nano|nohup|gdb|less|tail -f|python -m venv|make)"
    r"|(?:i?python|python3|(?:/bin/)?(?:ba)?sh|su)\Z"
)


def action_in(reply: str) -> tuple[str, ChatCall] | None:
    """Finds a reply's action: a tagged call, or else its last fenced block that is in no other."""
    if call := tagged_call(reply):
        return call
    opened: list[re.Match[str]] = []
    found = None
    for fence in _FENCE.finditer(reply):
        if fence[1] or not opened:
            opened.append(fence)
        elif (start := opened.pop()) and not opened:
            found = start, fence
    if not found:
        return None
    start, end = found
    action = reply[start.end() + 1 : end.start()]
    return reply[: start.start()] + reply[end.end() :], ChatCall(_RAW, {"raw_action": action})


def turns_in_messages(pairs: Pairs) -> Iterator[SweAgentTurn]:
    for call, result in pairs:
        action, thought = _action(call), call.said or ""
        if action is None:
            yield SweAgentTurn(call.tool, None, thought=thought, lost="cannot be replayed")
        elif result is None and action.strip() != "submit":  # the run ends on its submission
            yield SweAgentTurn(action, None, thought=thought, lost="has no result")
        else:
            yield turn_shown(action, result.text if result else None, thought)


def turns_in_atif(pairs: Pairs) -> Iterator[SweAgentTurn]:
    """Harbor drops an empty observation. A command that SWE-agent blocked has that too, so one
    that it blocks by default may or may not have run."""
    for call, result in pairs:
        action, seen = _action(call), (result and result.text) or ""
        if action is None:
            yield SweAgentTurn(call.tool, None, lost="cannot be replayed")
        elif not seen and _BLOCKED.match(action.strip()):
            yield SweAgentTurn(action, None, lost="has no result")
        else:
            yield SweAgentTurn(action, seen, thought=call.said or "")


def _action(call: LoggedCall) -> str | None:
    """Gives None for a tool that is not SWE-agent's own."""
    given = {name: str(value) for name, value in call.arguments.items() if value is not None}
    tool = "submit" if call.tool == "finish" else call.tool
    match tool, given:
        case "bash" | "execute_bash" | "swe_agent_action", _:
            return call.text("raw_action", "command")
        case "edit", {"start_line": first, "end_line": last, "replacement_text": text}:
            return f"edit {first}:{last}\n{text}\nend_of_edit"
        case "submit", _:
            return tool
    if tool not in (*VIEWERS, *EDITORS):
        return None
    words = [given.pop(name) for name in _POSITIONAL if name in given]
    return join([tool, *words, *(f"--{name}={value}" for name, value in given.items())])
