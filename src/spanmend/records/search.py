"""What a search is asked, and what it can claim afterwards."""

from typing import Literal

from spanmend.base import Model
from spanmend.cases.actions import Actions

Suffix = Literal["keep", "strict"]
Purpose = Literal["search", "append", "replace_all", "fix", "regenerate"]
Certificate = Literal["exact", "shortest_found", "recovered"]
FindingKind = Literal["wrong_step", "harmful_step", "missing_work", "broke_its_success"]


class Limits(Model):
    min_span_length: int
    max_span_length: int
    suffix: Suffix

    @property
    def lengths(self) -> range:
        return range(self.min_span_length, self.max_span_length + 1)


class Attempt(Model):
    purpose: Purpose
    start: int
    length: int
    proposer: str
    snapshots: bool
    passed: bool | None
    """None if it could not be judged."""
    reason: str


class Repair(Model):
    start: int
    length: int
    replacement: Actions
    tied_starts: tuple[int, ...]
    proposer: str
    certificate: Certificate


class SearchSummary(Limits):
    """The terms of a certificate, and of `not_repaired`."""

    space: dict[str, str]
    """What each proposer offered."""
    saw_reference: bool
    spans_exhausted: int
    candidates_exhausted: int
    attempts: int
    snapshots: bool
    audited: int = 0
    """How many of the attempts that failed on snapshots failed again from the start."""
    exhaustive: bool
    doubts: tuple[str, ...]
    """Why it is not exhaustive."""
    append_passes: bool | None
    replace_all_passes: bool | None
    """Whether some replacement passes at the end, or in place of every step. None: unknown."""
