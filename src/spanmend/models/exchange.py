"""requests.jsonl: each request, with its reply or its failure. Only it holds tokens and cost."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError
from pydantic.json_schema import SkipJsonSchema

from spanmend.base import Model
from spanmend.models.questions import Answer, Questions

_CHARACTERS_A_TOKEN = 3


class TextPart(Model):
    type: Literal["text"] = "text"
    text: str


class ImagePart(Model):
    type: Literal["image_url"] = "image_url"
    image_url: dict[Literal["url"], str]


class Message(Model):
    role: Literal["system", "user", "assistant"]
    content: str | tuple[TextPart | ImagePart, ...]


class Request(Model):
    """The body of a chat completion. What is None is not sent."""

    model: str
    messages: tuple[Message, ...]
    temperature: float | None = None
    seed: int | None = None
    max_completion_tokens: int | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = None


class Token(BaseModel):
    token: str
    logprob: float
    top_logprobs: list["Token"] | None = None


class Reply(Model):
    text: str
    finish_reason: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    """In US dollars. None if the endpoint gave no usage, or the model's price is not known."""
    tokens: SkipJsonSchema[tuple[Token, ...]] = Field((), exclude=True)
    """Never stored: they would spell out what was redacted from the text."""


@dataclass(frozen=True)
class Asking:
    key: str
    """Names the decision within its case, the same on every run."""
    request: Request
    attempt: int | None = None
    questions: Questions = field(default_factory=dict)


class Exchange(Model):
    format: Literal[1] = 1
    key: str
    attempt: int | None = None
    repeated: bool = False
    """Taken from an earlier run. Nothing was sent, so it has no usage."""
    provider: str
    started: datetime
    seconds: float
    request: Request
    questions: Questions = Field(default_factory=dict)
    reply: Reply | None = None
    answers: dict[str, Answer] = Field(default_factory=dict)
    error: str | None = None
    """Why there is no reply, or why an answer in it is none."""
    too_long: bool = False

    @property
    def tokens(self) -> int:
        """For the caps. Where the endpoint gives no usage it is a guess, which is not recorded."""
        if self.repeated or not self.reply:
            return 0
        sent = sum(len(message.content) for message in self.request.messages)
        return (self.reply.input_tokens or sent // _CHARACTERS_A_TOKEN) + (
            self.reply.output_tokens or len(self.reply.text) // _CHARACTERS_A_TOKEN
        )

    def as_repeated(self) -> Self:
        free = dict.fromkeys(("input_tokens", "output_tokens", "cost"))
        reply = self.reply and self.reply.model_copy(update=free)
        return self.model_copy(update={"repeated": True, "reply": reply})


Ask = Callable[[Asking], Exchange]
"""What it returns has a reply."""


def reply_to(ask: Ask, asking: Asking) -> Reply:
    reply = ask(asking).reply
    assert reply
    return reply


def append_exchange(log: Path, exchange: Exchange) -> None:
    """Synced, since it was paid for."""
    with log.open("ab") as file:
        file.write(exchange.model_dump_json().encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def read_exchanges(log: Path) -> Iterator[Exchange]:
    """Without a line that a crash cut short."""
    with suppress(FileNotFoundError), log.open("rb") as lines:
        for line in lines:
            with suppress(ValidationError):
                yield Exchange.model_validate_json(line)
