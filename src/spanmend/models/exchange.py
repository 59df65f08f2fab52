"""requests.jsonl: each request that was sent, with its reply or its failure."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

from spanmend.base import Model


class Message(Model):
    role: Literal["system", "user", "assistant"]
    content: str


class Request(Model):
    """The body of a chat completion. What is None is not sent."""

    model: str
    messages: tuple[Message, ...]
    temperature: float | None = None
    seed: int | None = None
    max_completion_tokens: int | None = None


class Reply(Model):
    text: str
    finish_reason: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    """In US dollars. None if the endpoint gave no usage, or the model's price is not known."""


Ask = Callable[[Request, int], Reply]
"""Sends a request for the attempt of that number."""


class Exchange(Model):
    format: Literal[1] = 1
    attempt: int
    started: datetime
    seconds: float
    request: Request
    reply: Reply | None = None
    error: str | None = None
