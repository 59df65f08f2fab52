"""Let our Prefect server try a request again that found its database busy.

SQLite refuses at once a transaction that has read and then wants to write while another writes.
The server answers 503. Prefect's Python client then asks again, but its UI does not.
"""

import asyncio
import random
from collections import deque

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_TRIES, _BUSY = 30, 503


class RetryWhenBusy:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            body = [await receive()]
            while body[-1].get("more_body"):
                body.append(await receive())
            for tried in range(1, _TRIES):
                if await self._is_answered(scope, _replaying(body, receive), send):
                    return
                await asyncio.sleep(random.uniform(0, 0.02 * tried))
            receive = _replaying(body, receive)
        await self._app(scope, receive, send)

    async def _is_answered(self, scope: Scope, receive: Receive, send: Send) -> bool:
        is_busy = False

        async def unless_busy(message: Message) -> None:
            nonlocal is_busy
            is_busy = is_busy or message.get("status") == _BUSY
            if not is_busy:
                await send(message)

        try:
            await self._app({**scope}, receive, unless_busy)
        except Exception:  # it is raised again after the answer, for the log
            if not is_busy:
                raise
        return not is_busy


def _replaying(body: list[Message], receive: Receive) -> Receive:
    left = deque(body)

    async def again() -> Message:
        return left.popleft() if left else await receive()

    return again
