"""The Runner protocol: all that a search knows of how its attempts are made."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from spanmend.cases.actions import Actions
from spanmend.execution.replacement import Replacements
from spanmend.execution.replayer import Playback
from spanmend.records.search import Purpose


@dataclass(frozen=True)
class AttemptOutcome:
    """How an attempt ended."""

    purpose: Purpose
    passed: bool | None
    """None if it could not be judged."""
    reason: str = ""
    playback: Playback | None = None
    """None if the sandbox failed, or if nothing ran because the outcome was known."""


class Runner(Protocol):
    @property
    def actions(self) -> Actions:
        """The recorded run."""

    @property
    def attempts(self) -> int:
        """How many attempts a search has been charged for."""

    @property
    def has_snapshots(self) -> bool: ...

    @property
    def doubts(self) -> Sequence[str]:
        """The reasons why an attempt that failed here might not always fail."""

    @property
    def outcomes(self) -> Collection[AttemptOutcome]:
        """The attempts that are still trusted. A runner that can always judge need keep none."""

    def attempt(self, replacements: Replacements, purpose: Purpose = "search") -> AttemptOutcome:
        """Judge the recorded run with these spans replaced. A cap raises OutOfBudget."""

    @property
    def audited(self) -> int:
        """How many failed attempts failed again when they were replayed from the start."""

    def failures_hold(self) -> bool:
        """Replay some of the attempts that failed. If one passes, snapshots are turned off."""

    def replay(self, replacements: Replacements) -> Playback:
        """Run the changed run from the start, with every run of the check and no shortcut."""

    def confirm(self, replacements: Replacements) -> Playback | None:
        """Replay an attempt that passed. None means that snapshots misled, and are now off."""
