"""result.json: how a case ended."""

import re
from typing import Any, Literal

from pydantic import Field, model_validator

from spanmend.base import Model
from spanmend.models.questions import Answer
from spanmend.records.explanation import Explanation
from spanmend.records.fixing import AgentEnding, Reproduction, Shown
from spanmend.records.regeneration import Regeneration
from spanmend.records.replay import ReplaySummary
from spanmend.records.search import FindingKind, Repair, SearchSummary

Ending = Literal[
    "reproduced",
    "diverged",
    "already_passing",
    "flaky_check",
    "excluded",
    "explained",
    "unexplained",
    "repaired",
    "not_repaired",
    "flipped",
    "out_of_budget",
    "succeeded",
    "failed",
    "unverified",
    "error",
]


NotTried = Literal["outside the sample", "stopped by the run's cap"]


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
    explanation: Explanation | None = None
    repair: Repair | None = None
    changed_files: ChangedFiles | None = None
    """None if there is no repair, or they are not known."""
    newly_failing: tuple[int, ...] = ()
    """The recorded steps that had succeeded, and that fail after the repair."""
    lost_calls: tuple[str, ...] = Field((), exclude_if=lambda calls: not calls)
    """Those of the log that are no steps, and that may have changed the state."""
    search: SearchSummary | None = None
    regeneration: Regeneration | None = None
    fix: Reproduction | None = None
    shown: Shown | None = None
    agent: AgentEnding | None = None
    answers: dict[str, Answer] = Field(default_factory=dict)
    """Model-labelled, by question. `pick` is spanmend's own."""
    drift: tuple[str, ...] | None = None
    """How it differs from the run that it repeats, if it repeats one."""
    not_tried: NotTried | None = None
    """Why the case is left out of the rate of repairs."""
    donors: str | None = None
    """The name of their file among the run's inputs."""
    re_executable: bool = True
    passed_after: tuple[int, ...] | None = None
    unjudged_after: tuple[int, ...] = ()
    """The steps after which the timeline has no verdict."""
    snapshots_misled: bool = False
    """If so, the attempts that were made on snapshots count for nothing."""
    flipped_at_attempt: int | None = None
    steps_executed: int = 0
    ran_on: dict[str, str] = Field(default_factory=dict)
    """Such as the sandbox, and the digest of the image."""
    check_shown: str | None = Field(None, exclude_if=lambda check: check is None)
    """The check's command for reports, with `~`, if it names its owner's home folder."""
    warnings: tuple[str, ...] = ()

    @property
    def met_a_failure(self) -> bool:
        """Whether the case or one of its questions failed, so that a resume does it again."""
        return self.ended == "error" or any(each.ask_again for each in self.answers.values())

    @model_validator(mode="before")
    @classmethod
    def _from_the_first_release(cls, stored: Any) -> Any:
        """The first release said these two things only in warnings, whose words are now fixed."""
        if not isinstance(stored, dict) or "unjudged_after" in stored:
            return stored
        said = "\n".join(map(str, stored.get("warnings") or ()))
        steps = re.findall(r"^the timeline has no verdict after step (\d+):", said, re.MULTILINE)
        misled = "so the case was searched without snapshots" in said
        return {"unjudged_after": sorted({*map(int, steps)}), "snapshots_misled": misled, **stored}
