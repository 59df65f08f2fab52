"""run.json: what a run was asked to do, with what, and its totals."""

from collections import Counter
from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from spanmend.base import Model
from spanmend.models.questions import Questions


class Origin(Model):
    """The earlier run whose decisions this one repeats."""

    started: datetime
    exact: bool
    fork: int | None


class Definition(Model):
    """All that decides the results. The input's paths and the number of jobs are no part of it."""

    flow: Literal["replay", "explain", "repair", "fix", "run", "study"]
    settings: dict[str, JsonValue]
    prompts: dict[str, str]
    """The digest of each template, if a model is used."""
    questions: Questions = Field(default_factory=dict)
    source: Origin | None = None
    cases: dict[str, str]
    """By id, the digest of each case's content and of its files', as it joined the run."""
    mounts: dict[str, str] | None = None
    """A digest of each host folder that the sandbox shows. None if they were not looked at."""
    shards: tuple[str, ...] = ()
    """A study has these in place of `cases`."""


class EndpointUsed(Model):
    base_url: str = ""
    api_key_env: str = ""


class Plan(Model):
    excluded: str | None = None
    wanted: bool = True
    """False if the filter or the limit left it out. Only the first release stored such cases."""
    sampled: bool = True
    donors: str | None = None


class Totals(Model):
    cases: int
    ended: dict[str, int]
    errored_cases: int
    steps_executed: int
    requests: int = 0
    """Those that were sent, failed ones included."""
    failed_requests: int = 0
    repeated_decisions: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In US dollars. None if the cost of any reply is not known."""


class Manifest(Model):
    format: Literal[1] = 1
    name: str = ""
    """That of its folder as the run began, which the reports keep wherever they are copied."""
    definition: Definition
    definition_hash: str
    versions: dict[str, str]
    endpoint: EndpointUsed
    plans: dict[str, Plan]
    rejected: tuple[str, ...]
    """The parts of the input that were no cases, each with its problem."""
    skipped: tuple[str, ...] = ()
    """The problems that were worth only a warning, without the names of their files."""
    left_out: dict[Literal["filter", "limit"], int] = Field(default_factory=dict)
    """How many cases of the input each setting left out. Nothing else of them is stored."""
    secrets: dict[str, str] = Field(default_factory=dict)
    """By id, for each case that is not re-executable, a digest of what was taken out of it. Only
    the signer's private key can make one, so a reader cannot test a guess."""
    started: datetime
    finished: datetime | None = None
    stopped: str | None = None
    """Why the run stopped before its cases were done."""
    totals: Totals | None = None

    def all_left_out(self) -> Counter[Literal["filter", "limit"]]:
        """With those that the first release stored."""
        reasons = (plan.excluded or "" for plan in self.plans.values() if not plan.wanted)
        stored: Counter[Literal["filter", "limit"]] = Counter(
            "limit" if reason.startswith("past the limit") else "filter" for reason in reasons
        )
        return stored + Counter(self.left_out)
