"""The steps in mini-swe-agent's messages."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from shlex import join
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from spanmend.cases.actions import Command
from spanmend.importers.harnesses.chat import LOST_CALL, Arguments, Content, ExitCode, Row
from spanmend.importers.harnesses.toolbox import fields_of, text_of
from spanmend.importers.protocol import Part
from spanmend.importers.recording import Calls, Recording, exit_code_of

SUBMITS = re.compile("COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT|MI(?:NI|CRO)_SWE_AGENT_FINAL_OUTPUT")

# Those of the configurations that it ships. A log's own pattern could take any time to match.
_FENCES = (
    (re.compile(r"```mswea_bash_command[^\S\n]*\n"), "\n```"),
    (re.compile("<mswea_bash_command>"), "</mswea_bash_command>"),
    (re.compile("<bash_code>"), "</bash_code>"),
    (re.compile(r"```bash[^\S\n]*\n"), "\n```"),
)
_TAGGED = re.compile(
    r"\s*(?:<exception>(.*?)</exception>\s*)?<returncode>(-?\d{1,9}(?:\.0)?)</returncode>\s*",
    re.DOTALL,
)
_PRINTED = re.compile(r"Observation: \{.*'returncode': (-?\d{1,9})\}\s*\Z", re.DOTALL)
_REFUSED = re.compile("Commands? not executed|Format error|Please always provide EXACTLY ONE")
_NOT_EXECUTED = "action was not executed"
_MALFORMED = "malformed reply"


class _Action(Part):
    command: Any
    tool_call_id: str | None = None


class _Result(Part):
    returncode: ExitCode = None
    raw_output: str | None = None
    exception_info: str | None = None
    exception_type: str | None = None


class _Extra(_Result):
    actions: list[_Action] | None = None
    interrupt_type: str | None = None
    exit_status: str | None = None


class _Function(Row):
    name: str = "bash"
    arguments: Arguments = Field(default_factory=dict)


class _ToolCall(Part):
    id: str | None = None
    function: _Function


class _Item(_Function):
    """Of the Responses API."""

    type: str | None = None
    call_id: str | None = None

    @property
    def is_call(self) -> bool:
        return (self.type or "").endswith("_call")

    @property
    def call(self) -> tuple[str | None, str, Any]:
        """A call that is not a function's, such as `local_shell_call`, is named by its type."""
        tool = self.name if self.type == "function_call" else str(self.type)
        return self.call_id, tool, self.arguments.get("command")


class MiniMessage(_Item):
    role: str | None = None
    content: Content = ""
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None
    output: Any = None
    extra: Annotated[_Extra, BeforeValidator(lambda extra: extra or {})] = _Extra()


class _Response(Part):
    output: list[_Item]


class _Reply(Part):
    output: Content


@dataclass
class _Turn:
    calls: list[tuple[str | None, str, Any]] = field(default_factory=list)
    """Each with its id, its tool and its command."""
    submitted: bool = False
    refused: bool = False
    last_ran: int | None = None
    """The call that submitted."""
    said: str = ""


def record(
    messages: Sequence[MiniMessage], interpreter: Sequence[str], *, submitted: bool, outputs: bool
) -> Recording:
    """Commands are handed to the `interpreter`, if there is one. Without `outputs`, only exit
    codes are kept."""
    recording = Recording()
    pairs, claim = _paired(messages, submitted, recording)
    for (turn, index), result in pairs:
        if index == 0:
            recording.said(turn.said)
        _, tool, command = turn.calls[index]
        if result and result.exception_info == _NOT_EXECUTED:
            # The interactive agent says so of the very command that submitted, too.
            result, skipped = None, turn.last_ran is None
        else:
            skipped = turn.refused
        skipped |= turn.last_ran is not None and index > turn.last_ran
        if tool != "bash":
            recording.leave_out(tool, "cannot be replayed")
        elif not isinstance(command, str) or "\0" in command or (skipped and result is None):
            recording.leave_out(tool, "did not run")
        elif result is None and turn.last_ran is None:
            recording.leave_out(tool, "has no result")
        else:
            action = Command(text=join([*interpreter, command]) if interpreter else command)
            _ran(recording, action, result or _Result(), outputs)
    recording.said(claim)
    return recording


def _ran(recording: Recording, action: Command, result: _Result, outputs: bool) -> None:
    code = result.returncode
    if code != -1:
        # Python gives death by a signal as its negative number.
        code = 128 - code if code and code < 0 else code
        recording.ran(action, code, result.raw_output if outputs else None)
    elif not result.exception_info or re.search(
        "(?i)timed out|timeout", f"{result.exception_type} {result.exception_info}"
    ):
        recording.ran(action, timed_out=True)
    else:
        recording.leave_out("bash", "has no result")


def _paired(
    messages: Sequence[MiniMessage], submitted: bool, recording: Recording
) -> tuple[list[tuple[tuple[_Turn, int], _Result | None]], str]:
    """Gives each call with its result, and the agent's words after the last call."""
    calls: Calls[tuple[_Turn, int], _Result] = Calls()
    turns = [turn := _Turn()]
    results: list[_Result] = []
    awaited = 0  # calls of this turn that have no id, which the user's next messages answer
    for before, message in zip([MiniMessage(), *messages], messages, strict=False):
        if (made := _calls_in(message)) is not None:
            if not message.type == before.type == "function_call":
                # The Responses API may list the words apart from their calls.
                said = _words_in(message, made) or ("" if turn.calls else turn.said)
                turns.append(turn := _Turn(said=said))
                calls.next_turn()
                awaited = 0
            for call in made:
                calls.call(call[0], (turn, len(turn.calls)))
                turn.calls.append(call)
                awaited += call[0] is None
        elif message.role == "tool" or message.type == "function_call_output":
            text = message.content or _Reply(output=message.output).output
            results.append(result := _result(message, text))
            calls.result(message.tool_call_id or message.call_id, result)
        elif message.extra.interrupt_type == "FormatError":
            recording.leave_out(_MALFORMED, "did not run")
        elif message.role == "exit":
            turn.submitted = message.extra.exit_status == "Submitted"
        elif message.content.startswith("The user added a new task"):
            turn.submitted = True
        elif _REFUSED.match(message.content):
            turn.refused = True
        elif message.content.startswith("Interrupted by user"):
            awaited = 0
        elif message.role == "user" and awaited:
            calls.result(None, _result(message, message.content))
            awaited -= 1
        elif len(turns) > 1 and not (turn.calls or turn.refused) and message.role == "user":
            # Nothing says that the reply was refused, so a custom pattern may have run it.
            turn.calls.append((None, "command in an unknown form", None))
            calls.call(object(), (turn, 0))
    turn.submitted |= submitted
    paired = {id(result) for _, result in calls}
    for result in results:
        if id(result) not in paired and result.returncode is not None:
            recording.leave_out(LOST_CALL, "cannot be replayed")
    _account_for(turns[1:], messages, recording)
    return list(calls), "" if turn.calls else turn.said


def _account_for(turns: list[_Turn], messages: Sequence[MiniMessage], recording: Recording) -> None:
    """Submitting ends the turn at once, so the calls up to there ran and have no results."""
    # Where the model calls tools, the harness drops a reply that calls none.
    in_text = not any(message.type == "function_call" for message in messages)
    for turn in turns:
        if not turn.calls and in_text:
            recording.leave_out(_MALFORMED, "did not run")
        marked = [n for n, call in enumerate(turn.calls) if SUBMITS.search(str(call[2]))]
        if turn.submitted:
            turn.last_ran = marked[0] if marked else len(turn.calls) - 1
        elif marked and turn is turns[-1] and not turn.refused:
            turn.last_ran = marked[0]


def _calls_in(message: MiniMessage) -> list[tuple[str | None, str, Any]] | None:
    """None if it is no turn of the agent's."""
    if message.extra.actions is not None:
        return [(each.tool_call_id, "bash", each.command) for each in message.extra.actions]
    if message.is_call:
        return [message.call]
    if message.type is None and isinstance(message.output, list):
        items = _Response(output=message.output).output
        return [item.call for item in items if item.is_call]
    if message.role != "assistant":
        return None
    if message.tool_calls:
        return [
            (call.id, call.function.name, call.function.arguments.get("command"))
            for call in message.tool_calls
        ]
    if message.type is None:
        for opening, closing in _FENCES:
            if len(commands := list(_fenced(message.content, opening, closing))) == 1:
                return [(None, "bash", commands[0])]
    return []


def _words_in(message: MiniMessage, calls: list[tuple[str | None, str, Any]]) -> str:
    items = map(fields_of, message.output if isinstance(message.output, list) else ())
    shown = [item.get("content") for item in items if item.get("type") == "message"]
    text = message.content or "\n".join(map(text_of, shown))
    return prose(text, has_fence=any(id is None for id, _, _ in calls))


def prose(reply: str, *, has_fence: bool) -> str:
    """Gives a reply without its `THOUGHT:` label and, if it `has_fence`, without its command."""
    # Some servers leave the model's hidden reasoning in the text.
    text = reply.partition("</think>")[2] if reply.lstrip().startswith("<think>") else reply
    for opening, closing in _FENCES if has_fence else ():
        if len(list(_fenced(text, opening, closing))) == 1:
            before, after = opening.split(text, maxsplit=1)
            text = f"{before.rstrip()}\n\n{after.partition(closing)[2].lstrip()}"
            break
    return text.strip().removeprefix("THOUGHT:").lstrip()


def _fenced(text: str, opening: re.Pattern[str], closing: str) -> Iterator[str]:
    at = 0
    while (found := opening.search(text, at)) and (end := text.find(closing, found.end())) >= 0:
        yield text[found.end() : end].strip()
        at = end + len(closing)


def _result(message: MiniMessage, text: str) -> _Result:
    """Version 2 keeps the whole result. Otherwise there is only what the model was shown."""
    if message.extra.returncode is not None:
        return message.extra
    if tagged := _TAGGED.match(text):
        shown = text[tagged.end() :].rstrip()
        is_whole = shown.startswith("<output>\n") and shown.endswith("</output>")
        output = shown.removeprefix("<output>\n").removesuffix("</output>") if is_whole else None
        return _Result(
            returncode=exit_code_of(tagged[2]), raw_output=output, exception_info=tagged[1]
        )
    if text.startswith("The last command <command>") and "</command> timed out" in text:
        return _Result(returncode=-1)
    if printed := _PRINTED.match(text):
        return _Result(returncode=int(printed[1]))
    fields = fields_of(text)
    try:
        return _Result.model_validate({**fields, "raw_output": fields.get("output")})
    except ValueError:
        return _Result()
