"""End a thread's work in a sandbox once nobody wants its result."""

import threading
from concurrent.futures import CancelledError
from contextvars import ContextVar

ABANDONED: ContextVar[threading.Event] = ContextVar("abandoned")
"""A thread that works ahead has one. Setting the event ends the command that it is running."""


def give_up_if_ahead() -> None:
    """For what must happen in the order of need. The work is then done again once it is needed."""
    if ABANDONED.get(None):
        raise CancelledError


def pause(seconds: float = 0) -> None:
    """Wait, unless the work is abandoned. That raises CancelledError, which is no failure of a
    sandbox, so nothing takes it for a result."""
    if ABANDONED.get(_NEVER).wait(max(0, seconds)):
        raise CancelledError


_NEVER = threading.Event()
