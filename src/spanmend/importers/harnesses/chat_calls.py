"""The calls in OpenAI's chat messages, each with its result. No tool's meaning is known here."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field, Json, TypeAdapter

from spanmend.importers.harnesses.chat import Arguments, Content, Row, unpacked
from spanmend.importers.harnesses.toolbox import LoggedCall, LoggedResult
from spanmend.importers.recording import Calls, Speech

_FILE_TEXT = ("file_text", "old_str", "new_str")
_TOOLS = ("tool", "function")
_IS_A_RESULT = re.compile(r"EXECUTION RESULT of \[|OBSERVATION:\n")
_RESULT_IN_TEXT = re.compile(r"\AEXECUTION RESULT of \[[^\]\n]*\]:\n?")


class _Function(Row):
    name: str
    arguments: Arguments = Field(default_factory=dict)


class _ToolCall(Row):
    id: str | None = None
    function: _Function = Field(validation_alias=AliasChoices("function", "custom"))


class ChatMessage(Row):
    """SWE-agent's data sets have `ai`, `text` and `tool_call_ids` in place of OpenAI's names."""

    role: Annotated[str, BeforeValidator(lambda role: "assistant" if role == "ai" else role)]
    content: Content = Field("", validation_alias=AliasChoices("content", "text"))
    tool_calls: list[_ToolCall] | Json[list[_ToolCall] | None] | Literal[""] = ""
    function_call: _Function | None = None
    tool_call_id: str | None = None
    tool_call_ids: list[str] = Field(default_factory=list)
    is_demo: bool = False


CHAT_MESSAGES = TypeAdapter(list[ChatMessage])


@dataclass(frozen=True)
class ChatCall(LoggedCall):
    id: str | None = None


@dataclass(frozen=True)
class Chat:
    prompt: str | None
    """The user's first message."""
    pairs: list[tuple[ChatCall, LoggedResult | None]]
    claim: str | None
    """The agent's words after its last call, for `Recording.said_instead`."""
    lost_calls: int
    """How many results answer a call that the messages lack."""


CallInText = Callable[[str], tuple[str, ChatCall] | None]
"""Finds the call that a reply holds as text, and gives the reply's other words with it."""


def tagged(text: str, tag: str) -> list[tuple[str, str]]:
    """Gives the name and the body of each `<tag=name>`. A stop word may have taken the end tag."""
    parts = (part.partition(">") for part in text.split(f"<{tag}")[1:])
    return [(name.lstrip("="), body.partition(f"</{tag}>")[0]) for name, _, body in parts]


def tagged_call(reply: str, *, verbatim: bool = False) -> tuple[str, ChatCall] | None:
    """Finds a call written as `<function=NAME>`. Harnesses run only a reply's first.

    Unless the reply is `verbatim`, a file's text may have been put on lines of its own.
    """
    words, found, rest = reply.partition("<function=")
    if not found:
        return None
    tool, body = tagged(found + rest, "function")[0]
    arguments = {}
    for name, value in tagged(body, "parameter"):
        is_wrapped = not verbatim and value.startswith("\n") and value[1:].endswith("\n")
        text = value[1:-1] if is_wrapped else value
        arguments[name] = text if name in _FILE_TEXT else text.strip()
    return words, ChatCall(tool.strip(), arguments)


def words_before(call: LoggedCall, speech: Speech, by: Hashable = None) -> str | None:
    """Takes the words before a call. Those of a call that ends the run are its message."""
    if call.tool in ("finish", "submit"):
        speech.say(call.text("message", "final_thought", "answer") or "", by)
    return speech.take(by)


def read_chat(messages: Sequence[ChatMessage], in_text: CallInText = tagged_call) -> Chat:
    """Pairs calls with results.

    A call `in_text` is answered by the user's next message. Where tools answer as `tool`, such
    text is only words, unless that message says that it is a result.
    """
    messages = [message for message in messages if not message.is_demo]
    tools_answer = any(message.role in _TOOLS for message in messages)
    calls: Calls[ChatCall, LoggedResult] = Calls()
    speech, results = Speech(), 0
    awaited: list[str | None] = []
    user_answers = False
    for message, reply in zip_longest(messages, messages[1:]):
        if message.role == "assistant":
            words, made = message.content, list(_calls(message))
            user_answers = bool(reply and _IS_A_RESULT.match(reply.content))
            if not made and (user_answers or not tools_answer) and (found := in_text(words)):
                user_answers = True
                words, made = found[0], [found[1]]
            speech.say(words)
            calls.next_turn()
            for call in made:
                calls.call(call.id, replace(call, said=words_before(call, speech)))
            awaited = [call.id for call in made]
        elif message.role in _TOOLS or (message.role == "user" and awaited and user_answers):
            # A result that names no call answers the first that still waits.
            ids = (message.tool_call_id, *message.tool_call_ids, *awaited[:1])
            id = None if awaited == [None] else next(filter(None, ids), None)
            calls.result(id, LoggedResult(_RESULT_IN_TEXT.sub("", message.content)))
            results += 1
            if id in awaited:
                awaited.remove(id)
        elif message.role == "user":
            speech.prompt()
    pairs = list(calls)
    prompt = next((message.content for message in messages if message.role == "user"), None)
    return Chat(prompt, pairs, speech.claim, results - sum(bool(result) for _, result in pairs))


def _calls(message: ChatMessage) -> Iterator[ChatCall]:
    for each in message.tool_calls or []:
        yield ChatCall(each.function.name, each.function.arguments, id=each.id or None)
    if message.function_call and not message.tool_calls:
        yield ChatCall(message.function_call.name, message.function_call.arguments)


def holds_a_call(message: dict[str, Any]) -> bool:
    """Tells whether a message that is not yet validated has a call in OpenAI's form."""
    match unpacked(message.get("tool_calls")), message.get("function_call"):
        case ([{"function": {"name": str()}}, *_], _) | (_, {"name": str()}):
            return True
    return message.get("role") == "assistant" and "<function=" in str(message.get("content"))
