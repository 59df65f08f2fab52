"""An evaluation's folder: who was asked, and what came of each answer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from spanmend.base import Model
from spanmend.cases.actions import Actions
from spanmend.proposers.protocol import Span

Outcome = Literal["recovered", "failed", "unparseable", "too_long", "error"]
"""Only `error` is no verdict on the answer: the failure itself could not be set up again."""


class EvaluationTerms(Model):
    format: Literal[1] = 1
    held_out: str
    """The digest of the dataset's file. Pairs need the same failures."""


class Contender(Model):
    format: Literal[1] = 1
    name: str
    model: str
    adapter: str | None
    """Its digest."""
    shots: int
    max_reply_tokens: int
    span_given: bool = False
    """Its answers were begun with the repair's span, so it wrote only the replacement."""


class Judged(Model):
    outcome: Outcome
    reason: str = ""
    span: Span | None = None
    inserted: int | None = None
    replacement: Actions | None = None
    """As it ran."""


class Score(Judged):
    format: Literal[1] = 1
    contender: str
    run: str
    case: str
    environment: str
    reply: str
    certificate: str
    minimal_length: int
    tied_starts: tuple[int, ...]
    commonest_span: Span | None
    span_given: bool = False


@dataclass(frozen=True)
class EvaluationFolder:
    path: Path

    @property
    def terms_file(self) -> Path:
        return self.path / "evaluation.json"

    @property
    def comparison_file(self) -> Path:
        return self.path / "comparison.json"

    def contender_file(self, name: str) -> Path:
        return self.path / "results" / f"{name}.json"

    def scores_file(self, name: str) -> Path:
        return self.path / "results" / f"{name}.jsonl"

    def scores_files(self) -> list[Path]:
        return sorted((self.path / "results").glob("[!.]*.jsonl"))
