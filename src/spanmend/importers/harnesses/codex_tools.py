"""Codex's tools, whichever log tells of them."""

import posixpath
import re
from dataclasses import dataclass
from shlex import join

from spanmend.cases.actions import Patch
from spanmend.environments.shell.commands import as_command
from spanmend.importers.harnesses.shell_text import split_words
from spanmend.importers.harnesses.toolbox import (
    LoggedCall,
    LoggedResult,
    Pairs,
    ToolRecording,
    fields_of,
    positive,
)
from spanmend.importers.recording import exit_code_of

NO_TASK = re.compile(r"\s*(?:<[a-z_ ]+>|# AGENTS\.md instructions)")
"""Codex puts its own context into messages of the user's."""

SHELLS = ("shell", "shell_command", "exec_command", "local_shell", "container.exec")
_DEFAULT_LIMIT = 10
_NO_LIMIT = 600
_EXITED = re.compile(r"^(?:Exit code:|Process exited with code) (\S+)$", re.MULTILINE)
_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_HAS_HEADER = re.compile(r"(?:Exit code|Wall time|Chunk ID|Command): ")
_CUT = re.compile(
    r"\d (?:tokens|chars|bytes) truncated|\[\.\.\. (?:omitted|output truncated|removed) "
    r"|Total output lines: \d|Warning: truncated output|\Afailed in sandbox"
)
_REFUSED = re.compile(
    r"(?:exec command |patch )?rejected|failed to parse function|execution error|unsupported call"
    r"|(?:exec_command|write_stdin) failed|approval policy is|apply_patch verification failed"
    r"|err: |`(?s:.*)` rejected: "
)
_NOT_STARTED = ("Failed to create unified exec process", "exec_command failed")
_STOPPED_MIDWAY = re.compile(r"(?s:exec_command failed.*?Sandbox\(?Denied \{|(?:.{,90}\n)?aborted)")
_WRITE_FAILED = re.compile(r"Failed to (?:write|create|delete|remove) ")
# An atomic group, since before Python 3.11.5 `*+` goes wrong on a group with a lookahead.
_HEREDOC = re.compile(
    r"""\bapply_?patch *<<-? *(['"]?)(\w+)\1 *\n"""
    r"(\*\*\* Begin Patch(?>(?:\n(?!\*\*\* (?:Begin|End) Patch).*)*)"
    r"\n\*\*\* End Patch) *\n+\2$",
    re.MULTILINE,
)
_PATCHED_PATH = re.compile(r"^(\*\*\* (?:\w+ File|Move to): )(.+)", re.MULTILINE)


@dataclass
class _Ending:
    said: str
    exit_code: int | None = None
    output: str | None = None
    process: str | None = None
    """Its id, while it is still running."""


def record_codex_calls(recording: ToolRecording, pairs: Pairs) -> None:
    calls = [(call, _ending(result) if result else None) for call, result in pairs]
    _follow_processes(calls)
    for call, ending in calls:
        recording.take_up(call)
        if call.tool == "write_stdin":
            typed = call.text("chars")
            recording.leave_out(call.tool, "cannot be replayed" if typed else "changes nothing")
        elif call.tool not in (*SHELLS, "apply_patch"):
            recording.other_tool(call.tool)
        elif ending is None:
            recording.leave_out(call.tool, "has no result")
        elif ending.exit_code is None and _STOPPED_MIDWAY.match(ending.said):
            recording.leave_out(call.tool, "cannot be replayed")
        elif _was_refused(ending):
            recording.leave_out(call.tool, "did not run")
        else:
            with recording.or_left_out(call.tool):
                _record(recording, call, ending)


def _was_refused(ending: _Ending) -> bool:
    if ending.exit_code == -1:
        return ending.said.startswith(_NOT_STARTED)
    return ending.exit_code is None and bool(_REFUSED.match(ending.said))


def _ending(result: LoggedResult) -> _Ending:
    """Versions report as JSON, or as text with a header."""
    text, code, header = result.text or "", result.details.get("exit_code"), ""
    if "output" in (fields := fields_of(text)) and "metadata" in fields:
        text, code = str(fields["output"]), fields_of(fields["metadata"]).get("exit_code")
    elif _HAS_HEADER.match(text) and "\nOutput:" in text:
        header, _, text = text.partition("\nOutput:")
        text = text.removeprefix("\n")
        if exited := _EXITED.search(header):
            code = exited[1]
    code = exit_code_of(code)
    if running := _RUNNING.search(header):
        return _Ending("", code, process=running[1])
    is_whole = result.text is not None and not (_CUT.search(header) or _CUT.search(text))
    return _Ending(text, code, text if is_whole else None, result.details.get("left_running"))


def _follow_processes(calls: list[tuple[LoggedCall, _Ending | None]]) -> None:
    """A command that outlasts its call is polled. If it then ends unaided, it is a plain step."""
    running: dict[str, _Ending] = {}
    for call, ending in calls:
        if call.tool != "write_stdin":
            if ending and ending.process:
                running[ending.process] = ending
        elif began := running.get(process := str(call.arguments.get("session_id"))):
            if call.text("chars"):
                began.exit_code = None
                del running[process]
            elif ending and ending.exit_code is not None:
                began.exit_code = ending.exit_code
    for _, ending in calls:
        if ending and ending.exit_code in range(128):
            ending.process = None


def _record(recording: ToolRecording, call: LoggedCall, ending: _Ending) -> None:
    folder = posixpath.join(call.folder or "", call.text("workdir", "working_directory") or "")
    if call.tool == "apply_patch":
        _patch(recording, call.text("input", "patch"), folder, ending)
        return
    command = call.arguments.get("command", call.arguments.get("cmd"))
    if isinstance(command, list) and command and all(isinstance(word, str) for word in command):
        if command[0] in ("apply_patch", "applypatch") and len(command) == 2:
            _patch(recording, command[1], folder, ending)
            return
        command = _script(recording, command)
    elif isinstance(command, str):
        recording.login |= call.arguments.get("login") is not False
    else:
        recording.leave_out(call.tool, "cannot be replayed")
        return
    if alone := _patch_alone(command):
        _patch(recording, alone[1], posixpath.join(folder, alone[0]), ending)
        return
    default = _NO_LIMIT if call.tool == "exec_command" else _DEFAULT_LIMIT
    limit = positive(call.arguments.get("timeout_ms", call.arguments.get("timeout"))) / 1000
    recording.command(
        # The sandbox has no apply_patch program.
        _HEREDOC.sub(lambda found: as_command(Patch(text=found[3])), command),
        None if ending.exit_code == -1 else ending.exit_code,
        None if _HEREDOC.search(command) else ending.output,
        folder=folder,
        limit=limit or default,
        timed_out=ending.exit_code in (124, None) and ending.said.startswith("command timed out"),
        background=ending.process is not None,
    )


def _script(recording: ToolRecording, argv: list[str]) -> str:
    shell = posixpath.basename(argv[0])
    if len(argv) != 3 or shell not in ("bash", "sh", "zsh") or argv[1] not in ("-lc", "-c"):
        return join(argv)
    recording.login |= argv[1] == "-lc"
    if shell == "zsh":
        recording.warnings.append("its commands ran in zsh, and are replayed in bash")
    return argv[2]


def _patch_alone(script: str) -> tuple[str, str] | None:
    """The folder and the patch, of a script that does nothing else."""
    if "*** Begin Patch" not in script:
        return None
    if found := _HEREDOC.search(script):
        if script[found.end() :].strip():
            return None
        words = [*split_words(script[: found.start()] + "apply_patch"), found[3]]
    else:
        words = split_words(script)
    match words:
        case ["apply_patch" | "applypatch", patch]:
            return "", patch
        case ["cd", folder, "&&", "apply_patch" | "applypatch", patch]:
            return folder, patch
    return None


def _patch(recording: ToolRecording, text: str | None, folder: str, ending: _Ending) -> None:
    complains = ending.said and "Success" not in ending.said[:100]
    if ending.exit_code or (ending.exit_code is None and complains):
        # Files are written one by one, and those before the one that failed stay changed.
        midway = _WRITE_FAILED.search(ending.said) and len(_PATCHED_PATH.findall(text or "")) != 1
        recording.leave_out("apply_patch", "cannot be replayed" if midway else "did not run")
    elif text is None:
        recording.leave_out("apply_patch", "cannot be replayed")
    else:
        if base := recording.relative(folder):
            text = _PATCHED_PATH.sub(lambda line: line[1] + posixpath.join(base, line[2]), text)
        recording.ran(Patch(text=text), exit_code=0)
