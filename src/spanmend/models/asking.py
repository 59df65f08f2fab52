"""A request, sent again with backoff until the service answers, and recorded each time."""

import random
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from spanmend.models.exchange import Exchange, Reply, Request
from spanmend.models.failures import ModelFailure, Unavailable
from spanmend.repeat import Repeat, TryAgain

_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.5, 30.0, 600.0
_CHARACTERS_A_TOKEN = 3


class Allowance(Protocol):
    """The caps that bear on requests. `wait` and `slot` raise once one is reached."""

    def wait(self, seconds: float) -> None: ...

    def slot(self) -> AbstractContextManager[float]:
        """One of the run's concurrent requests. Gives the seconds that the time caps leave."""

    def add_usage(self, input_tokens: int, output_tokens: int, cost: float | None) -> None: ...


@dataclass(frozen=True)
class Asker:
    send: Callable[[Request, float], Reply]
    log: Path
    allowance: Allowance
    repeat: Repeat
    timeout: float
    retries: int

    def ask(self, request: Request, attempt: int) -> Reply:
        failures = 0
        pause = 0.0

        def once() -> Reply:
            nonlocal failures, pause
            self.allowance.wait(pause)
            try:
                return self._send(request, attempt)
            except Unavailable as failure:
                pause = _pause(failures, failure.retry_after)
                failures += 1
                raise TryAgain(str(failure)) from None

        try:
            return self.repeat(once, self.retries + 1)
        except TryAgain as last:
            self.allowance.wait(0)  # a time cap, and not the service, may have cut the request off
            raise ModelFailure(f"the model service failed {failures} times: {last}") from None

    def _send(self, request: Request, attempt: int) -> Reply:
        with self.allowance.slot() as seconds_left:
            started, clock = datetime.now(UTC), time.monotonic()
            reply, error = None, "interrupted"
            try:
                reply = self.send(request, min(self.timeout, seconds_left))
            except ModelFailure as failure:
                error = str(failure)
                raise
            finally:
                exchange = Exchange(
                    attempt=attempt,
                    started=started,
                    seconds=time.monotonic() - clock,
                    request=request,
                    reply=reply,
                    error=None if reply else error,
                )
                with self.log.open("a", encoding="utf-8") as log:
                    log.write(exchange.model_dump_json() + "\n")
            self.allowance.add_usage(*_tokens(request, reply), reply.cost)
        return reply


def _pause(failures: int, retry_after: float | None) -> float:
    backoff = min(_FIRST_PAUSE * 2 ** min(failures, 16), _LONGEST_PAUSE) * random.uniform(0.5, 1)
    if retry_after is None:
        return backoff
    return min(retry_after, _LONGEST_RETRY_AFTER) + random.uniform(0, _FIRST_PAUSE)


def _tokens(request: Request, reply: Reply) -> tuple[int, int]:
    """Where the endpoint gives no usage, the caps go by a guess. It is never recorded."""
    sent = sum(len(message.content) for message in request.messages)
    return (
        reply.input_tokens or sent // _CHARACTERS_A_TOKEN,
        reply.output_tokens or len(reply.text) // _CHARACTERS_A_TOKEN,
    )
