"""The guest's end of the bridge. In the sandbox this file is the module `spanmend_bridge`.

It runs in the environment's own Python, so it keeps to 3.9 and the standard library.
"""

from __future__ import annotations

import json
import os
import traceback
from collections.abc import Callable
from typing import Any

__all__ = ["serve"]

# Not stdin and stdout, which the agent's code may read and print to.
_REQUESTS, _REPLIES = 3, 4
_OPTIONAL = ("instructions", "reference", "versions")


def serve(make_world: Callable[[dict[str, Any]], Any]) -> None:
    """Make one world from the case's config, and answer for it until the sandbox ends.

    It has `step(action) -> (exit_code, output)` and `judge() -> (passed, reason)`. It may have
    `instructions()`, `reference()`, `versions()` and `progress()`. If it has `save()`, which gives
    its state as JSON, then `judge(saved)` is asked of a new world in a sandbox where no action ran.
    """
    for descriptor in (_REQUESTS, _REPLIES):
        os.set_inheritable(descriptor, False)
    guest = _Guest(make_world)
    with os.fdopen(_REQUESTS, "rb") as requests, os.fdopen(_REPLIES, "wb") as replies:
        for line in requests:
            replies.write(guest.reply_to(json.loads(line)).encode(errors="replace") + b"\n")
            replies.flush()


class _Guest:
    def __init__(self, make_world: Callable[[dict[str, Any]], Any]) -> None:
        self._make_world = make_world
        self._world: Any = None

    def reply_to(self, request: dict[str, Any]) -> str:
        try:
            method = request["method"]
            owner = self if method in ("start", "describe") else self._world
            value = getattr(owner, method)(*request["arguments"])
            return json.dumps({"id": request["id"], "value": value}, ensure_ascii=False)
        except BaseException:  # sys.exit too
            return json.dumps({"id": request["id"], "error": traceback.format_exc()})

    def start(self, config: dict[str, Any]) -> None:
        self._world = self._make_world(config)

    def describe(self) -> dict[str, Any]:
        world = self._world
        told = {name: getattr(world, name)() for name in _OPTIONAL if hasattr(world, name)}
        return {**told, "saves": hasattr(world, "save"), "reports": hasattr(world, "progress")}
