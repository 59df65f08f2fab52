"""Find, by execution, which step and which lines made an agent's run fail.

These names are the Python API. They are loaded on first use, which keeps the command line quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanmend.api import Run, explain, fix, load_cases, open_run, repair, replay, verify
    from spanmend.errors import SpanmendError

__all__ = [
    "Run",
    "SpanmendError",
    "explain",
    "fix",
    "load_cases",
    "open_run",
    "repair",
    "replay",
    "verify",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'spanmend' has no attribute {name!r}")
    home = "errors" if name == "SpanmendError" else "api"
    return getattr(import_module(f"spanmend.{home}"), name)


def __dir__() -> list[str]:
    return __all__
