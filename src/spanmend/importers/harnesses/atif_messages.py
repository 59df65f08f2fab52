"""The words in an ATIF agent's message, and the calls that the log holds only in that text."""

import json
import re
from contextlib import suppress
from typing import Any

from spanmend.importers.harnesses.chat_calls import tagged, tagged_call
from spanmend.importers.harnesses.mini_messages import prose
from spanmend.importers.harnesses.toolbox import LoggedCall, fields_of, text_of

_FENCE = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n")
# What Harbor or OpenHands writes as the message of a call.
_STAND_IN = re.compile(r"Executed \S+(?: \S*[\d_]\S*)?\Z|\(tool use\)\Z|\[tool call\]\Z")
_OPENHANDS_STAND_IN = re.compile(
    r"Running (?:command|Python code interactively):|Reading file: "
    r"|I (?:edited|read) the file \S+\Z|All done! What's next on the agenda\?"
)
_AROUND_THE_TASK = (
    ("\nTask Description:\n", "\n\nCurrent terminal state:"),
    ("- NEW TASK DESCRIPTION ---------------------\n", "\n--------------------- END OF NEW"),
)


def task_in(prompt: str) -> str | None:
    """Gives a prompt without what Terminus, or OpenHands' example of a call, puts around it."""
    for before, after in _AROUND_THE_TASK:
        if before in prompt and after in prompt:
            prompt = prompt.partition(before)[2].rpartition(after)[0]
    return prompt.strip() or None


def words_in(message: str, agent: str, *, has_calls: bool) -> str:
    """Gives what the agent wrote besides its calls, which are in the text unless it `has_calls`."""
    if has_calls and (
        _STAND_IN.match(message) or ("openhands" in agent and _OPENHANDS_STAND_IN.match(message))
    ):
        return ""
    if "mini-swe" in agent:
        return prose(message, has_fence=not has_calls)
    if "openhands" in agent:
        return message.partition("<function=")[0]
    if "terminus" in agent and not has_calls:
        reply = _reply(message)
        names = ("state_analysis", "analysis", "explanation", "plan")
        parts = [text_of(reply.get(name)) for name in names]
        parts += [body for name in names for _, body in tagged(message, name)]
        words = "\n".join(filter(None, map(str.strip, parts)))
        return words or re.split(r"```|\{|<response>|<commands>|<keystrokes", message)[0]
    return message


def calls_in(message: str, agent: str) -> list[LoggedCall]:
    if "terminus" in agent:
        return _terminus(message)
    if "mini-swe" in agent:
        _, *blocks = _FENCE.split(message)
        command, closed, _ = blocks[0].partition("\n```") if len(blocks) == 1 else ("", "", "")
        return [LoggedCall("bash", {"command": command.strip()})] if closed else []
    found = tagged_call(message, verbatim=True) if "openhands" in agent else None
    return [found[1]] if found else []


def _reply(message: str) -> dict[str, Any]:
    reply = {}
    with suppress(ValueError):
        reply = json.JSONDecoder(strict=False).raw_decode(message, message.index("{"))[0]
    return reply


def _terminus(message: str) -> list[LoggedCall]:
    reply = _reply(message)
    if isinstance(commands := reply.get("commands"), list):
        calls = [LoggedCall("bash_command", fields_of(each)) for each in commands]
    else:
        calls = [
            LoggedCall("bash_command", {"keystrokes": k}) for _, k in tagged(message, "keystrokes")
        ]
    done = reply.get("task_complete") is True or "<task_complete>true" in message
    return calls + [LoggedCall("mark_task_complete", {})] * done
