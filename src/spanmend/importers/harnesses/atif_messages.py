"""Calls that an ATIF log holds only in the text of the agent's message."""

import json
import re
from contextlib import suppress

from spanmend.importers.harnesses.toolbox import LoggedCall, fields_of

_FENCE = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n")


def calls_in(message: str, agent: str) -> list[LoggedCall]:
    if "terminus" in agent:
        return _terminus(message)
    if "mini-swe" in agent:
        _, *blocks = _FENCE.split(message)
        command, closed, _ = blocks[0].partition("\n```") if len(blocks) == 1 else ("", "", "")
        return [LoggedCall("bash", {"command": command.strip()})] if closed else []
    if "openhands" not in agent:
        return []
    return [
        LoggedCall(
            tool, {name: _parameter(name, value) for name, value in _tagged(body, "parameter")}
        )
        for tool, body in _tagged(message, "function")[:1]
    ]


def _terminus(message: str) -> list[LoggedCall]:
    reply = {}
    with suppress(ValueError):
        reply = json.JSONDecoder(strict=False).raw_decode(message, message.index("{"))[0]
    if isinstance(commands := reply.get("commands"), list):
        calls = [LoggedCall("bash_command", fields_of(each)) for each in commands]
    else:
        calls = [
            LoggedCall("bash_command", {"keystrokes": k}) for _, k in _tagged(message, "keystrokes")
        ]
    done = reply.get("task_complete") is True or "<task_complete>true" in message
    return calls + [LoggedCall("mark_task_complete", {})] * done


def _tagged(text: str, tag: str) -> list[tuple[str, str]]:
    """The name and the body of each `<tag=name>`. A stop word may have taken the closing tag."""
    parts = (part.partition(">") for part in text.split(f"<{tag}")[1:])
    return [(name.lstrip("="), body.partition(f"</{tag}>")[0]) for name, _, body in parts]


def _parameter(name: str, value: str) -> str:
    return value if name in ("file_text", "old_str", "new_str") else value.strip()
