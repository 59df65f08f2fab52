"""Codex's events, which tell what it did, read as the calls that would have done the same."""

import re
from typing import Any
from urllib.parse import unquote

from spanmend.importers.harnesses.shell_text import split_words
from spanmend.importers.harnesses.toolbox import LoggedCall, LoggedResult, fields_of, text_of

COMMANDS = ("command_execution", "CommandExecution", "exec_command_begin", "exec_command_end")
PATCHES = ("file_change", "FileChange", "patch_apply_begin", "patch_apply_end")
OTHERS = ("mcp_tool_call", "collab_tool_call", "web_search", "todo_list")


def call_of(event: dict[str, Any]) -> tuple[LoggedCall, LoggedResult | None]:
    """Give the call that an event tells of, and its result if the event has one."""
    if event["type"] in PATCHES:
        call = LoggedCall("apply_patch", {"input": _patch_of(event.get("changes"))})
        return call, _patch_result(event)
    if event["type"] in COMMANDS:
        return _command(event), _command_result(event)
    server, tool = text_of(event.get("server")), text_of(event.get("tool")) or event["type"]
    return LoggedCall(f"mcp__{server}__{tool}" if server else tool, {}), None


def _command(event: dict[str, Any]) -> LoggedCall:
    command = event.get("command")
    argv = split_words(command) if isinstance(command, str) else command
    is_wrapped = isinstance(argv, list) and len(argv) == 3 and argv[1] in ("-lc", "-c")
    folder = text_of(event.get("cwd"))
    folder = unquote(folder.removeprefix("file://")) if folder.startswith("file://") else folder
    return LoggedCall("exec_command", {"command": argv if is_wrapped else command}, folder)


def _command_result(event: dict[str, Any]) -> LoggedResult | None:
    if event.get("status") == "declined":
        return LoggedResult("rejected")
    if event.get("exit_code") is None:
        return None
    output = event.get("aggregated_output")
    return LoggedResult(output if isinstance(output, str) else None, details=event)


def _patch_result(event: dict[str, Any]) -> LoggedResult | None:
    if event.get("status") in ("failed", "declined") or event.get("success") is False:
        return LoggedResult(text_of(event.get("stderr")), details={"exit_code": 1})
    is_applied = event.get("status") == "completed" or event.get("success")
    return LoggedResult("Success") if is_applied else None


def _patch_of(changes: Any) -> str | None:
    """None if the event names the files only, as those of `exec --json` do."""
    parts = []
    for path, change in fields_of(changes).items():
        change = fields_of(change)
        # The kind was once the only key.
        kind = change.get("type") or next(iter(change), None)
        match kind, fields_of(change.get(str(kind), change)):
            case "add", {"content": str(content)}:
                lines = content.removesuffix("\n").split("\n") if content else []
                parts += [f"*** Add File: {path}", *(f"+{line}" for line in lines)]
            case "delete", _:
                parts += [f"*** Delete File: {path}"]
            case "update", {"unified_diff": str(diff)} as update if "@@" in diff or not diff:
                parts += [f"*** Update File: {path}"]
                parts += [f"*** Move to: {to}"] if (to := update.get("move_path")) else []
                parts += re.findall(r"^[-+ @].*", diff[diff.find("@@") :], re.MULTILINE)
            case _:
                return None
    return "\n".join(["*** Begin Patch", *parts, "*** End Patch"]) if parts else None
