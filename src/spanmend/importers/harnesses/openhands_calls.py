"""The calls and results in OpenHands' three forms of history: its first event stream, its SDK's
events, and the messages that it sends to a model."""

import ast
import re
import warnings
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic import StrictInt, TypeAdapter

from spanmend.importers.harnesses.chat import Arguments, Content
from spanmend.importers.harnesses.toolbox import fields_of, text_of
from spanmend.importers.protocol import Part
from spanmend.importers.recording import Calls, Speech

_NO_CALLS = frozenset(
    {"system", "message", "null", "change_agent_state", "condensation", "condensation_request"}
)
_NO_RESULTS = frozenset({"null", "agent_state_changed"})
_REFUSALS = frozenset({"error", "user_rejected", "AgentErrorEvent", "UserRejectObservation"})
_EDITOR_IN_PYTHON = re.compile(r"print\(file_editor\(\*\*(\{.*\})\)\)", re.DOTALL)
_TRAILER = re.compile(
    r"\[(?:The command |Your command \"|Command finished with exit code |Python [Ii]nterpreter: "
    r"|Current working directory: )"
)
_PREFIX = re.compile(r"\[(?:Below is the output|Previous command outputs|Command output cont).*\n")


@dataclass(frozen=True)
class OpenHandsCall:
    id: int | str | None
    tool: str
    arguments: dict[str, Any]
    time: float | None = None
    timeout: Any = None
    said: str | None = None


@dataclass(frozen=True)
class OpenHandsResult:
    text: str = ""
    failed: bool = False
    exit_code: int | None = None
    """-1 while the command is still running."""
    before: str = ""
    after: str = ""
    """What the harness said before and after a command's output."""
    folder: str | None = None
    """Where the shell was afterwards."""
    new_content: str | None = None
    time: float | None = None


@dataclass
class History:
    task: str | None = None
    calls: Calls[OpenHandsCall, OpenHandsResult] = field(default_factory=Calls)
    speech: Speech = field(default_factory=Speech)

    def words_for(self, tool: str, arguments: dict[str, Any], by: int | None = None) -> str | None:
        """Takes the words before a call. Those of `finish` are its message, if it has one."""
        if tool == "finish":
            message = arguments.get("final_thought") or arguments.get("message")
            outputs = fields_of(arguments.get("outputs"))
            self.speech.say(text_of(message or outputs.get("content")), by)
        return self.speech.take(by)

    def add(self, tool: str, result: OpenHandsResult) -> None:
        """A call of which only this much is known."""
        self.calls.call(key := object(), OpenHandsCall(None, tool, {}))
        self.calls.result(key, result)


class _Terminal(Part):
    exit_code: StrictInt | None = None
    working_dir: str | None = None
    prefix: str = ""
    suffix: str = ""


class _Observation(Part):
    content: Content = ""
    output: Any = None
    formatted_output_and_error: str | None = None
    is_error: bool = False
    error: Any = None
    exit_code: StrictInt | None = None
    metadata: _Terminal | None = None
    new_content: str | None = None


class _Function(Part):
    name: str
    arguments: Arguments


class _ToolCall(Part):
    id: str | None = None
    function: _Function


class _Message(Part):
    role: str
    content: Content = ""
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None


class _Event(Part):
    id: int | str | None = None
    source: str | None = None
    timestamp: str | None = None
    # The first event stream, in which `action` and `observation` are names.
    action: str | dict[str, Any] | None = None
    observation: str | _Observation | None = None
    args: dict[str, Any] | None = None
    timeout: float | None = None
    cause: int | None = None
    content: Content = ""
    extras: _Observation | None = None
    # The SDK's.
    kind: str | None = None
    tool_name: str = "unknown tool"
    tool_call_id: str | None = None
    llm_response_id: str | None = None
    llm_message: _Message | None = None
    thought: Any = None

    @property
    def time(self) -> float | None:
        try:
            return datetime.fromisoformat(self.timestamp or "").timestamp()
        except (ValueError, OverflowError, OSError):
            return None


_EVENTS = TypeAdapter(list[_Event])
_MESSAGES = TypeAdapter(list[_Message])


def is_event(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return (
        (isinstance(value.get("action"), str) and "args" in value)
        or (isinstance(value.get("observation"), str) and "extras" in value)
        or (str(value.get("kind")).endswith("Event") and "source" in value)
    )


def read_events(values: list[Any]) -> History:
    # Early evaluations wrote pairs of an action and its observation.
    flat = [each for value in values for each in (value if isinstance(value, list) else [value])]
    events = _EVENTS.validate_python(flat)
    history = History()
    if any(event.kind for event in events):
        _read_sdk(events, history)
    else:
        _read_stream(_in_order(events), history)
    return history


def _in_order(events: list[_Event]) -> list[_Event]:
    """Files named by id are listed with 10 before 2. Ids that repeat give no order."""
    by_id = {event.id: event for event in events if isinstance(event.id, int)}
    return [by_id[id] for id in sorted(by_id)] if len(by_id) == len(events) else events


def _read_stream(events: list[_Event], history: History) -> None:
    latest = None
    delegates: list[int | None] = [None]  # a sub-agent's events are in the same stream
    for number, event in enumerate(events):
        arguments = event.args or {}
        if event.source == "agent":
            words = arguments.get("content" if event.action == "message" else "thought")
            history.speech.say(text_of(words), delegates[-1])
        elif event.action == "message":
            history.speech.prompt()
        if event.action == "message" and event.source == "user" and history.task is None:
            history.task = str(arguments.get("content") or "")
        elif isinstance(event.action, str) and event.action not in _NO_CALLS:
            latest = event
            code = arguments.get("translated_ipython_code") or arguments.get("code")
            tool = event.action
            if event.action != "read" and (edit := _editor_arguments(code)):
                tool, arguments = "edit", edit
            by_user = event.source == "user"
            said = None if by_user else history.words_for(tool, arguments, delegates[-1])
            history.calls.next_turn()
            history.calls.call(
                event.id, OpenHandsCall(event.id, tool, arguments, event.time, event.timeout, said)
            )
            if tool == "delegate":
                delegates.append(number)
        elif isinstance(event.observation, str) and event.observation not in _NO_RESULTS:
            result = _result(event, event.extras or _Observation(), event.observation)
            if event.observation == "delegate" and len(delegates) > 1:
                delegates.pop()
            if event.cause is not None:
                history.calls.result(event.cause, result)
            elif latest and event.observation == latest.action:
                history.calls.result(latest.id, result)
            elif event.observation == "error" and event.source == "agent":
                # A call that could not be parsed leaves only its error.
                history.add("invalid call", result)


def _read_sdk(events: list[_Event], history: History) -> None:
    response = None
    for event in events:
        if event.source == "agent":
            history.speech.say(
                event.llm_message.content if event.llm_message else text_of(event.thought)
            )
        elif event.llm_message and event.source == "user":
            history.speech.prompt()
        if event.llm_message and event.source == "user" and history.task is None:
            history.task = event.llm_message.content
        elif event.kind == "ActionEvent":
            if event.llm_response_id is None or event.llm_response_id != response:
                history.calls.next_turn()
            response = event.llm_response_id
            arguments = event.action if isinstance(event.action, dict) else {}
            said = history.words_for(event.tool_name, arguments)
            call = OpenHandsCall(
                event.id, event.tool_name, arguments, event.time, arguments.get("timeout"), said
            )
            history.calls.call(event.tool_call_id, call)
        elif event.kind == "ACPToolCallEvent":  # another agent's, reported as it progresses
            history.add(event.kind, OpenHandsResult())
        elif isinstance(event.observation, _Observation) or event.kind in _REFUSALS:
            seen = event.observation if isinstance(event.observation, _Observation) else None
            result = _result(event, seen or _Observation(), event.kind)
            history.calls.result(event.tool_call_id, result)


def _result(event: _Event, seen: _Observation, kind: str | None) -> OpenHandsResult:
    text = (
        seen.formatted_output_and_error or event.content or seen.content or str(seen.output or "")
    )
    terminal = seen.metadata
    if terminal is None and kind == "run":
        # Before there was metadata, the prompt was appended to the output.
        output, prompt, _ = text.rpartition("[Python Interpreter: ")
        text = (output if prompt else text).replace("\r\n", "\n")
    terminal = terminal or _Terminal()
    return OpenHandsResult(
        text=text,
        failed=kind in _REFUSALS or seen.is_error or bool(seen.error),
        exit_code=terminal.exit_code if seen.exit_code is None else seen.exit_code,
        before=terminal.prefix,
        after=terminal.suffix,
        folder=terminal.working_dir,
        new_content=seen.new_content,
        time=event.time,
    )


def _editor_arguments(code: Any) -> dict[str, Any] | None:
    """For a while the editor was a Python function, called through IPython."""
    if not (isinstance(code, str) and (call := _EDITOR_IN_PYTHON.fullmatch(code.strip()))):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            arguments = ast.literal_eval(call[1])
    except (ValueError, SyntaxError, TypeError, MemoryError):
        return None
    return arguments if isinstance(arguments, dict) else None


def read_messages(values: list[Any]) -> History:
    history = History()
    for message in _MESSAGES.validate_python(values):
        if message.role == "assistant":
            history.speech.say(message.content)
        elif message.role == "user":
            history.speech.prompt()
        if message.role == "user" and history.task is None:
            history.task = message.content
        elif message.role == "tool":
            history.calls.result(message.tool_call_id, _told(message.content))
        elif message.tool_calls:
            history.calls.next_turn()
            for each in message.tool_calls:
                arguments = each.function.arguments
                said = history.words_for(each.function.name, arguments)
                call = OpenHandsCall(
                    each.id, each.function.name, arguments, None, arguments.get("timeout"), said
                )
                history.calls.call(each.id, call)
    return history


def _told(text: str) -> OpenHandsResult:
    """A model is told a command's ending in bracketed lines after its output."""
    lines = text.split("\n")
    end = len(lines)
    while end and _TRAILER.match(lines[end - 1]):
        end -= 1
    output, after = "\n".join(lines[:end]), "\n".join(lines[end:])
    if text.endswith("]") and '" is NOT executed. ' in text:  # it quotes the command, lines and all
        return OpenHandsResult(text, failed=True)
    if not after:
        return OpenHandsResult(
            text, failed=text.startswith("ERROR:") or "[Error occurred in" in text[-60:]
        )
    codes = re.findall(r"with exit code (-?\d{1,3})\b", after)
    folders = re.findall(r"^\[Current working directory: (.*)\]$", after, re.MULTILINE)
    before = _PREFIX.match(output)
    return OpenHandsResult(
        text=output,
        exit_code=int(codes[-1]) if codes else -1,
        before=before[0] if before else "",
        after=after,
        folder=folders[-1] if folders else None,
    )
