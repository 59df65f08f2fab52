"""End a thread's work in a sandbox once nobody wants its result."""

import threading
from concurrent.futures import CancelledError
from contextvars import ContextVar

ABANDONED: ContextVar[threading.Event] = ContextVar("abandoned")
"""A thread that works ahead has one. Setting the event ends the command that it is running."""


def pause(seconds: float = 0) -> None:
    """Wait, unless the work is abandoned. That raises CancelledError, which is no failure of a
    sandbox, so nothing takes it for a result."""
    if ABANDONED.get(_NEVER).wait(max(0, seconds)):
        raise CancelledError


_NEVER = threading.Event()
