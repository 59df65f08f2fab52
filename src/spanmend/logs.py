"""The engine's own log: how the pull of an image goes, and remarks that no run stores."""

import logging

from spanmend.text import printable


def show_log() -> None:
    """On stderr. For the processes that spanmend starts itself."""
    log = logging.getLogger("spanmend")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False


def warn(remark: str) -> None:
    logging.getLogger("spanmend").warning("warning: %s", printable(remark))
