"""The calls and results in OpenHands' three forms of history: its first event stream, its SDK's
events, and the messages that it sends to a model."""

import ast
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from spanmend.importers.harnesses.chat import LOST_CALL, Content, ExitCode, Row, seconds_of
from spanmend.importers.harnesses.chat_calls import CHAT_MESSAGES, ChatCall, ChatMessage, read_chat
from spanmend.importers.harnesses.editor import FAILURE
from spanmend.importers.harnesses.toolbox import LoggedResult, Pairs, fields_of, positive, text_of
from spanmend.importers.recording import Calls, Speech

SHELLS = frozenset({"run", "execute_bash", "terminal"})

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
_PROMPT = re.compile(r"\[Python Interpreter: .*\]\r?\n\S+@[^\s:]+:(.*?) ?[#$] *\Z")
_REFUSED = re.compile(
    r"(?:\[An error occurred during execution\.\]\s*|ERROR: )?"
    r"(?:No previous running command|Cannot execute multiple commands)"
    r"|Error validating (?:args|tool)|Tool '\S+' not found|Action rejected: "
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
    refused: bool = False
    """It failed before the tool was called."""
    is_verbatim: bool = True
    """Whether `text` is as the command printed it."""
    exit_code: int | None = None
    """-1 while the command is still running."""
    before: str = ""
    after: str = ""
    """What the harness said before and after a command's output."""
    folder: str | None = None
    """Where the shell was afterwards."""
    old_content: str | None = None
    new_content: str | None = None
    time: float | None = None


@dataclass
class History:
    task: str | None = None
    calls: Calls[OpenHandsCall, OpenHandsResult] = field(default_factory=Calls)
    speech: Speech = field(default_factory=Speech)
    results: list[OpenHandsResult] = field(default_factory=list)

    def answer(self, id: int | str | None, result: OpenHandsResult) -> None:
        self.results.append(result)
        self.calls.result(id, result)

    def add_lost_calls(self) -> None:
        """A command's or an edit's result shows that it ran, though the log lacks its call."""
        paired = {id(result) for _, result in self.calls}
        for result in self.results:
            worked = result.exit_code is not None or result.new_content is not None
            if worked and not result.failed and id(result) not in paired:
                self.add(LOST_CALL, OpenHandsResult())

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


class _Terminal(Row):
    exit_code: ExitCode = None
    working_dir: str | None = None
    prefix: str = ""
    suffix: str = ""


class _Observation(Row):
    content: Content = ""
    output: Any = None
    formatted_output_and_error: str | None = None
    is_error: bool = False
    error: Any = None
    exit_code: ExitCode = None
    metadata: _Terminal | None = None
    old_content: str | None = None
    new_content: str | None = None


class _Event(Row):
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
    llm_message: ChatMessage | None = None
    thought: Any = None
    error: Any = None

    @property
    def time(self) -> float | None:
        return seconds_of(self.timestamp)


_EVENTS = TypeAdapter(list[_Event])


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
    history.add_lost_calls()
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
                history.answer(event.cause, result)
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
            history.answer(event.tool_call_id, result)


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
        text=text or text_of(event.error),
        failed=kind in _REFUSALS or seen.is_error or bool(seen.error),
        refused=kind in _REFUSALS,
        exit_code=terminal.exit_code if seen.exit_code is None else seen.exit_code,
        before=terminal.prefix,
        after=terminal.suffix,
        folder=terminal.working_dir,
        old_content=seen.old_content,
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
    chat = read_chat(CHAT_MESSAGES.validate_python(values))
    history = history_of(chat.prompt, chat.pairs)
    history.speech.say(chat.claim or "")
    for _ in range(chat.lost_calls):
        history.add(LOST_CALL, OpenHandsResult())
    return history


def history_of(task: str | None, pairs: Pairs) -> History:
    """Reads calls whose results are the text that the model was shown."""
    history = History(task)
    told = [
        (call, _told(result, call.tool in SHELLS) if result else None) for call, result in pairs
    ]
    states_codes = any(result and result.after for _, result in told)
    for number, (call, result) in enumerate(told):
        id, given = call.id if isinstance(call, ChatCall) else None, call.arguments
        timeout = positive(given.get("timeout"))
        history.calls.call(number, OpenHandsCall(id, call.tool, given, None, timeout, call.said))
        # Where other commands' endings are stated, one without is a remark of the harness's.
        needs_ending = states_codes and call.tool in SHELLS
        if result and (result.after or result.refused or not needs_ending):
            history.calls.result(number, result)
    return history


def _told(result: LoggedResult, of_a_shell: bool) -> OpenHandsResult:
    """A model is told a command's ending in bracketed lines after its output."""
    text = (result.text or "").removeprefix("OBSERVATION:\n")
    # The quoted command may have several lines.
    not_executed = text.endswith("]") and '" is NOT executed. ' in text
    if (of_a_shell and not_executed) or _REFUSED.match(text) or "[Error occurred in" in text[-60:]:
        return OpenHandsResult(text, failed=True, refused=True)
    if not of_a_shell:
        return OpenHandsResult(text, failed=result.is_error or bool(FAILURE.match(text)))
    lines = text.split("\n")
    end = len(lines)
    while end and _TRAILER.match(lines[end - 1]):
        end -= 1
    output, after = "\n".join(lines[:end]), "\n".join(lines[end:])
    if not after:
        return OpenHandsResult(text, is_verbatim=False)
    codes = re.findall(r"with exit code (-?\d{1,3})\b", after)
    folders = re.findall(r"^\[Current working directory: (.*)\]$", after, re.MULTILINE)
    before = _PREFIX.match(output)
    # Early versions show a terminal, with the command's echo and the next prompt.
    prompt = _PROMPT.search(output[-500:])
    return OpenHandsResult(
        text=output,
        is_verbatim=not prompt,
        exit_code=int(codes[-1]) if codes else -1,
        before=before[0] if before else "",
        after=after,
        folder=folders[-1] if folders else prompt and prompt[1],
    )
