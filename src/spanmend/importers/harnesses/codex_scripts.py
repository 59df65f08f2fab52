"""Codex's code mode, in which the model writes a script and the script calls the tools.

A script is never run. Its steps are the commands and patches that events tell of, and its text
shows whether they tell of all. Where a log keeps no events of commands, those of a script that can
have gone only one way are taken from its text.
"""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from spanmend.cases.case import WhyNot
from spanmend.importers.harnesses.codex_tools import SHELLS
from spanmend.importers.harnesses.toolbox import LoggedCall, LoggedResult, Pairs

# A lone slash may start a regular expression, and a template may nest. Only a parser can tell
# what is text after either, so the last branch takes all the rest for code.
_TOKEN = re.compile(
    r"(?P<comment>//[^\n\r\u2028\u2029]*|/\*.*?\*/)"
    r"""|(?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
    r"""|(?P<template>`(?:[^`\\$]|\\.|\$(?!\{)|\$\{[^`'"{}/]*\})*+`)"""
    r"""|[/`'"].*""",
    re.DOTALL,
)
_CALL = re.compile(r"\btools\s*\.\s*(\w+)\s*\(")
_AWAITED = re.compile(r"\bawait\s+tools\b")
_REPEATS = re.compile(r"\b(?:for|while|do|function)\b|=>|\)\s*\{")
_OWN_NAMESPACE = re.compile(r"^(?:multi_agent_v1|collaboration|goals|clock|message_user)__")
_INDIRECT = re.compile(r"\b(?:tools|globalThis|eval|Function|constructor)\b|\\u")
_POLL_KEYS = "session_id|yield_time_ms|max_output_tokens"
_POLL = re.compile(
    rf"""\s*\{{(?:\s*(?:"?(?:{_POLL_KEYS})"?\s*:\s*[\w.]+|"?chars"?\s*:\s*(?:""|''))\s*,?)*+\s*\}}"""
)
_BRANCHES = re.compile(r"\b(?:if|switch|try|catch|return|throw|exit|yield_control)\b|[?]|&&|\|\|")
_FIELD = re.compile(r"""\s*"?(\w+)"?\s*:\s*("(?:[^"\\]|\\.)*+"|\d+|true|false)\s*,?\s*""")
_PLAIN_COMMAND = re.compile(rf"tools\.exec_command\(\s*\{{((?:{_FIELD.pattern})*+)\}}\s*\)")
_STATUS = re.compile(r"Script (?:completed|failed|terminated|running with cell ID (\S+))(?:\n|\Z)")
_FAILED = r"Script failed\n.*\nOutput:\n\s*"
_NOT_COMPILED = re.compile(rf"{_FAILED}Script error:\nSyntaxError: .*")
_PATCH_REFUSED = re.compile(
    rf"{_FAILED}(?s:.*)Script error:\n(?:apply_patch verification failed|patch rejected)"
)
_LEFT_RUNNING = re.compile(r'"wall_time_seconds":[\d.e-]+,"session_id":(\d+)')


@dataclass
class Script:
    """One call of `exec`, with what the log has shown of it so far."""

    source: str | None
    commands_are_told: bool
    """Its rollout keeps the events of commands, and not only those of patches."""
    is_sandboxed: bool
    """A command that Codex's sandbox stops midway has no event, even where the others have."""
    told: list[str] = field(default_factory=list)
    """The tool of each event that it gave rise to."""
    outputs: list[str] = field(default_factory=list)
    cell: str | None = None
    """The id by which `wait` asks for more of its output."""
    ending: str | None = None

    @cached_property
    def tools(self) -> list[str]:
        """The tool of each call in its text, but for polls. Every shell is `exec_command` here."""
        return [
            "exec_command" if call[1] in SHELLS else _OWN_NAMESPACE.sub("", call[1])
            for call in _CALL.finditer(self._code)
            if call[1] != "write_stdin" or not _POLL.match(self._code, call.end())
        ]

    def hear(self, output: str) -> None:
        """Take in an output. Those that a script sends while it runs have no status."""
        self.outputs.append(output)
        if status := _STATUS.match(output):
            self.cell, self.ending = status[1], None if status[1] else output

    def commands_in_its_text(self) -> list[dict[str, Any]]:
        """Give the arguments of its commands, if no event can tell of them and they surely ran.

        Each must be awaited, be written out in full, and come before any patch.
        """
        source, tools = self.source or "", self.tools
        found, number = [*_PLAIN_COMMAND.finditer(source)], tools.count("exec_command")
        if (
            self.commands_are_told
            or "exec_command" in self.told
            or len(self.told) > tools.count("apply_patch")  # a command was told as a patch
            or not (self.ending or "").startswith("Script completed")
            or not len(found) == number == source.count("exec_command")
            or "apply_patch" in tools[:number]
            or len(_AWAITED.findall(self._code)) != len(_CALL.findall(self._code))
            or any(each.search(self._head(found)) for each in (_REPEATS, _BRANCHES))
            or _INDIRECT.search(_CALL.sub(" ", self._code))
        ):
            return []
        try:
            return [
                {name: json.loads(value) for name, value in _FIELD.findall(e[1])} for e in found
            ]
        except ValueError:  # JavaScript has escapes that JSON lacks
            return []

    def untold(self, tool: str) -> int:
        """Count the calls of a tool in its text for which there is no event yet."""
        return max(0, self.tools.count(tool) - self.told.count(tool))

    def left_out(self, ended: Collection[str]) -> list[tuple[str, WhyNot | None]]:
        """Give the calls that no event stands for. None means that the tool's name decides.

        `ended` are the ids of the processes that events tell of.
        """
        if _NOT_COMPILED.fullmatch(self.ending or ""):
            return [("exec", "did not run")]
        if self.source is None or _INDIRECT.search(_CALL.sub(" ", self._code)):
            return [("exec", "cannot be replayed")]
        if not self.tools:
            return [("exec", "changes nothing")]
        calls: list[tuple[str, WhyNot | None]] = [
            (tool, "cannot be replayed" if tool == "write_stdin" else None)
            for tool in self.tools
            if tool not in ("exec_command", "apply_patch")
        ]
        runs, patches = "exec_command" in self.tools, "apply_patch" in self.tools
        is_refused = self.untold("apply_patch") == 1 and bool(
            _PATCH_REFUSED.match(self.ending or "")
        )
        started = {id for output in self.outputs for id in _LEFT_RUNNING.findall(output)}
        if (runs or patches) and self.ending is None:
            calls.append(("exec", "has no result"))
        elif (runs and not self._commands_all_told(is_refused=is_refused)) or (
            self.untold("apply_patch") and not is_refused
        ):
            calls.append(("exec", "cannot be replayed"))
        elif runs and any(id not in ended for id in started):
            calls.append(("exec", "has no result"))
        elif is_refused:
            calls.append(("apply_patch", "did not run"))
        return calls

    def _head(self, commands: list[re.Match[str]]) -> str:
        """Give its code as far as its last command."""
        return _TOKEN.sub(
            _without_text, (self.source or "")[: commands[-1].end()] if commands else ""
        )

    @cached_property
    def _code(self) -> str:
        return _TOKEN.sub(_without_text, self.source or "")

    def _commands_all_told(self, *, is_refused: bool) -> bool:
        calls = list(_CALL.finditer(self._code))
        last = max(call.start() for call in calls if call[1] in SHELLS)
        may_repeat = _REPEATS.search(self._code, 0, last)
        if may_repeat and self.is_sandboxed:
            return False
        reached, told = self.tools, self.told.count("exec_command")
        patches = [place for place, tool in enumerate(reached) if tool == "apply_patch"]
        is_in_turn = not may_repeat and len(_AWAITED.findall(self._code)) == len(calls)
        if is_refused and is_in_turn:
            # The refusal ended the script, so what was to follow that patch did not run.
            reached = reached[: patches[self.told.count("apply_patch")]]
        elif self.commands_are_told and not patches:
            # A command that only calls apply_patch is told as a patch.
            told = len(self.told)
        return told >= reached.count("exec_command")


def with_scripts_commands(pairs: Pairs) -> Iterator[tuple[LoggedCall, LoggedResult | None]]:
    """For a log with no events, put a script's commands in its place, if they are all of it."""
    for call, result in pairs:
        script = Script(call.text("input"), commands_are_told=False, is_sandboxed=True)
        script.hear((result and result.text) or "")
        commands = script.commands_in_its_text() if call.tool == "exec" else []
        if commands and len(commands) == len(script.tools):
            for index, arguments in enumerate(commands):
                said = None if index else call.said
                yield (
                    replace(call, tool="exec_command", arguments=arguments, said=said),
                    LoggedResult(None),
                )
        else:
            yield call, result


def _without_text(token: re.Match[str]) -> str:
    """Blank a comment or a string, but for the few strings by which a poll is known."""
    if token["comment"]:
        return " "
    if token["template"]:
        return f"`{' '.join(re.findall(r'[$][{]([^{}]*)', token[0]))}`"
    if token["string"] and not re.fullmatch(f"|chars|{_POLL_KEYS}", token[0][1:-1]):
        return '"_"'
    return token[0]
