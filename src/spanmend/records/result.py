"""result.json: how a case ended."""

from typing import Literal

from pydantic import Field

from spanmend.base import Model
from spanmend.comparison import ReplaySummary
from spanmend.fixing.agent import AgentEnding
from spanmend.fixing.failure import Reproduction
from spanmend.fixing.prompts import Shown
from spanmend.models.questions import Answer
from spanmend.regeneration.claims import Regeneration
from spanmend.search.claims import Repair, SearchSummary
from spanmend.search.finding import FindingKind

Ending = Literal[
    "reproduced",
    "diverged",
    "already_passing",
    "flaky_check",
    "excluded",
    "repaired",
    "not_repaired",
    "flipped",
    "out_of_budget",
    "succeeded",
    "failed",
    "unverified",
    "error",
]


class Failure(Model):
    type: str
    message: str
    traceback: str


Change = Literal["added", "removed", "modified"]


class ChangedFiles(Model):
    """Where the confirmed repaired run's workdir ends up unlike the replayed recorded run's."""

    paths: dict[str, Change]
    more: int = 0
    """How many others there are."""


class Result(Model):
    format: Literal[1] = 1
    id: str
    ended: Ending
    reason: str | None = None
    exception: Failure | None = None
    finding: str
    finding_kind: FindingKind | None = None
    replay: ReplaySummary | None = None
    repair: Repair | None = None
    changed_files: ChangedFiles | None = None
    """None if there is no repair, or they are not known."""
    search: SearchSummary | None = None
    regeneration: Regeneration | None = None
    fix: Reproduction | None = None
    shown: Shown | None = None
    agent: AgentEnding | None = None
    answers: dict[str, Answer] = Field(default_factory=dict)
    """Model-labelled, by question. `pick` is spanmend's own."""
    drift: tuple[str, ...] | None = None
    """How it differs from the run that it repeats, if it repeats one."""
    donors: str | None = None
    """The name of their file among the run's inputs."""
    re_executable: bool = True
    passed_after: tuple[int, ...] | None = None
    flipped_at_attempt: int | None = None
    steps_executed: int = 0
    ran_on: dict[str, str] = Field(default_factory=dict)
    """Such as the sandbox, and the digest of the image."""
    warnings: tuple[str, ...] = ()
