"""A coding agent's session: its case, and what else its log tells of the user's repository."""

from collections.abc import Sequence
from dataclasses import dataclass

from spanmend.cases.case import Case


@dataclass(frozen=True)
class Copy:
    """A whole file, as a log shows it."""

    after: int
    """The number of steps that came before."""
    path: str
    text: str | None
    """None if there was no such file."""
    exact: bool = True
    """False if the white space at its ends may have been trimmed."""


@dataclass(frozen=True)
class Session:
    harness: str
    case: Case
    copies: Sequence[Copy]
    began: float
    ended: float
    """Both are in seconds since 1970, or 0 if the log has no times."""
    prompted_at: Sequence[float]
    commit: str = ""
    branch: str = ""
    """Both are of its start, if the log names them."""
