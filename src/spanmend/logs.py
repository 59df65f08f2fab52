"""The engine's own log: how the pull of an image goes, and remarks that no run stores."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from spanmend.text import printable

_TELLING = "SPANMEND_TELL_EARLY"
"""A variable, since it must reach the worker processes."""


def show_log() -> None:
    """On stderr. For the processes that spanmend starts itself."""
    log = logging.getLogger("spanmend")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False


@contextmanager
def telling_early() -> Iterator[None]:
    """Within this, what a case has found is printed at once, without waiting for the run's end."""
    os.environ[_TELLING] = "1"
    try:
        yield
    finally:
        del os.environ[_TELLING]


def tell_early(finding: str) -> None:
    if _TELLING in os.environ:
        print(printable(finding), end="\n\n", flush=True)


def warn(remark: str) -> None:
    logging.getLogger("spanmend").warning("warning: %s", printable(remark))
