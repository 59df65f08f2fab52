"""Send a request within the caps, record it, and say how long to wait before another try."""

import random
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

from spanmend.models.answers import read_answers
from spanmend.models.exchange import Asking, Exchange, Reply, Request, append_exchange
from spanmend.models.failures import ModelFailure, TooLong, Unsupported

_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.5, 30.0, 600.0


class Allowance(Protocol):
    """The caps that bear on requests. `wait` and `slot` raise once one is reached."""

    def wait(self, seconds: float) -> None: ...

    def slot(self) -> AbstractContextManager[float]:
        """One of the run's concurrent requests. Gives the seconds that the time caps leave."""

    def add_usage(self, exchange: Exchange) -> None: ...


@dataclass(frozen=True)
class Asker:
    send: Callable[[Request, float], Reply]
    provider: str
    log: Path
    allowance: Allowance
    timeout: float
    unsupported: set[str] = field(default_factory=set)
    """The fields that the endpoint has refused, and then answered without."""

    def ask(self, asking: Asking) -> Exchange:
        """Send a request, and again without each optional field that the endpoint refuses."""
        left_out = set(self.unsupported)
        while True:
            request = asking.request.model_copy(update=dict.fromkeys(left_out))
            try:
                exchange = self._exchange(replace(asking, request=request))
            except Unsupported as refusal:
                left_out.update(refusal.fields)
            else:
                self.unsupported.update(left_out)
                return exchange

    def _exchange(self, asking: Asking) -> Exchange:
        with self.allowance.slot() as seconds_left:
            started, clock = datetime.now(UTC), time.monotonic()
            ending: dict[str, Any] = {"error": "interrupted"}
            try:
                reply = self.send(asking.request, min(self.timeout, seconds_left))
                answers = read_answers(asking.questions, reply) if asking.questions else {}
                errors = (f"{id}: {each.error}" for id, each in answers.items() if each.error)
                ending = {"reply": reply, "answers": answers, "error": "; ".join(errors) or None}
            except ModelFailure as failure:
                ending = {"error": str(failure), "too_long": isinstance(failure, TooLong)}
                raise
            finally:
                exchange = Exchange(
                    **vars(asking),
                    provider=self.provider,
                    started=started,
                    seconds=time.monotonic() - clock,
                    **ending,
                )
                append_exchange(self.log, exchange)
            self.allowance.add_usage(exchange)
        return exchange


class Backoff:
    """The tries of one request that have failed, and the seconds to wait before the next."""

    def __init__(self) -> None:
        self.failures, self.pause = 0, 0.0

    def add_failure(self, retry_after: float | None) -> None:
        if retry_after is None:
            longest = min(_FIRST_PAUSE * 2 ** min(self.failures, 16), _LONGEST_PAUSE)
            self.pause = longest * random.uniform(0.5, 1)
        else:
            self.pause = min(retry_after, _LONGEST_RETRY_AFTER) + random.uniform(0, _FIRST_PAUSE)
        self.failures += 1
