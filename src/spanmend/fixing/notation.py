"""How actions are written for a model, and read from its reply."""

import json
import re
from collections.abc import Hashable, Iterable
from typing import Protocol

from markdown_it import MarkdownIt
from pydantic import TypeAdapter, ValidationError

from spanmend.cases.actions import Action, Actions, Code, Command, ToolCall
from spanmend.cases.case import Case
from spanmend.errors import describe_invalid
from spanmend.fixing.bash import count_commands, stretches, without_layout
from spanmend.models.exchange import Reply
from spanmend.proposers.finite import slices

_CALLS = TypeAdapter(tuple[ToolCall, ...])


class Unusable(ValueError):
    """Its message goes back to the model."""


class Notation(Protocol):
    language: str

    def write(self, action: Action) -> str: ...

    def read(self, block: str, most: int | None) -> Actions:
        """Raises Unusable if it holds no action, or more than `most`."""

    def parts(self, replacement: Actions) -> Iterable[Actions]:
        """The replacement, and the pieces of it that might do as well."""


class Bash:
    language = "bash"

    def write(self, action: Action) -> str:
        return str(action)

    def read(self, block: str, most: int | None) -> Actions:
        if not any(line.strip()[:1] not in ("", "#") for line in block.split("\n")):
            raise Unusable("the code block holds no command")
        if most and (commands := count_commands(block)) > most:
            raise Unusable(f"the script has {commands} commands, and at most {most} are allowed")
        return (Command(text=block),)

    def parts(self, replacement: Actions) -> Iterable[Actions]:
        return [(Command(text=text),) for each in replacement for text in stretches(str(each))]


class ToolCalls:
    language = "json"

    def write(self, action: Action) -> str:
        return json.dumps(action.model_dump(exclude={"kind"}), ensure_ascii=False)

    def read(self, block: str, most: int | None) -> Actions:
        try:
            calls = _CALLS.validate_json(block if block.lstrip()[:1] == "[" else f"[{block}]")
        except ValidationError as error:
            problem = describe_invalid(error)
            raise Unusable(f"the code block is no JSON list of tool calls: {problem}") from None
        if not calls:
            raise Unusable("the code block holds no tool call")
        if most and len(calls) > most:
            raise Unusable(f"the list has {len(calls)} calls, and at most {most} are allowed")
        return calls

    def parts(self, replacement: Actions) -> Iterable[Actions]:
        return slices(replacement, len(replacement))


class Python:
    language = "python"

    def write(self, action: Action) -> str:
        return str(action)

    def read(self, block: str, most: int | None) -> Actions:
        if not block.strip():
            raise Unusable("the code block holds no code")
        return (Code(source=block),)

    def parts(self, replacement: Actions) -> Iterable[Actions]:
        return [replacement]


class Lines:
    """A game's commands."""

    language = "text"

    def write(self, action: Action) -> str:
        return str(action)

    def read(self, block: str, most: int | None) -> Actions:
        if not (lines := [line.strip() for line in block.split("\n") if line.strip()]):
            raise Unusable("the code block holds no command")
        if most and len(lines) > most:
            raise Unusable(f"the block has {len(lines)} commands, and at most {most} are allowed")
        return tuple(Command(text=line) for line in lines)

    def parts(self, replacement: Actions) -> Iterable[Actions]:
        return slices(replacement, len(replacement))


def identity(actions: Actions) -> Hashable:
    """Give a value that is equal for replacements that differ only in how they are laid out."""
    return tuple(
        without_layout(each.text)
        if isinstance(each, Command)
        else json.dumps(each.model_dump(mode="json"), sort_keys=True)
        for each in actions
    )


def notation_for(case: Case) -> Notation:
    notations: tuple[Notation, ...] = (Bash(), ToolCalls(), Python(), Lines())
    return next(each for each in notations if each.language == case.environment.language)


def last_block(reply: Reply) -> str:
    """Raises Unusable if there is none, or the reply stops short: half a command must not run."""
    if reply.finish_reason in ("length", "content_filter"):
        raise Unusable(f"the reply was cut off ({reply.finish_reason})")
    # With HTML on, a fence right after a tag such as </think> would be taken for part of it.
    tokens = MarkdownIt(options_update={"html": False}).parse(_fences_on_own_lines(reply.text))
    blocks = [token for token in tokens if token.type == "fence"]
    if not blocks:
        raise Unusable("the reply has no fenced code block")
    block, (first, end) = blocks[-1].content.removesuffix("\n"), blocks[-1].map or (0, 0)
    if block and end - first < len(block.split("\n")) + 2:  # its lines and two fences
        raise Unusable("the last code block is not closed")
    return block


def _fences_on_own_lines(text: str) -> str:
    """Models often open the first block at the end of a sentence, or close the last one early."""
    before, fence, rest = text.rstrip().partition("```")
    if re.match(r"\w*\r?\n", rest) and re.search(r"[^\W\d]", before.rpartition("\n")[2]):
        before += "\n"
    if "\n" in rest:
        rest = re.sub(r"(?<=[^`\s])```\Z", "\n```", rest)
    return before + fence + rest
