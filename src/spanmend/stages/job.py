"""What a worker process is handed for one case."""

from datetime import datetime
from pathlib import Path

from pydantic import Field, SecretBytes, SecretStr

from spanmend.base import Model
from spanmend.models.questions import Questions
from spanmend.records.case_folder import CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.redaction.redactor import Redactor
from spanmend.settings.flows import Settings


class EarlierRun(Model):
    """An earlier run whose decisions are repeated."""

    run: Path
    replays: bool = False
    """The cases and the settings are that run's too."""
    exact: bool = False
    """No other decision may be made."""
    asks_questions: bool = False
    """Except answers to new questions."""
    fork: int | None = None
    """Only so many of each case's are repeated."""
    obeys_stops: bool = False
    """Its caps and failed requests stop the cases where they did."""


class Job(Model):
    run: Path
    run_started: datetime
    case_id: str
    settings: Settings
    excluded: str | None = None
    wanted: bool = True
    """As in its plan. If it is false, no question is asked either."""
    sampled: bool = True
    """False if `max_fix_cases` leaves the case out of its sample."""
    secrets: dict[str, SecretStr] = Field(default_factory=dict)
    """What the stored case's placeholders stand for. Prefect keeps no task's parameters."""
    files: dict[str, SecretBytes] = Field(default_factory=dict)
    """The content of its withheld files, by digest."""
    donors: str | None = None
    """The name of their file among the run's inputs, if there are any."""
    questions: Questions = Field(default_factory=dict)
    source: EarlierRun | None = None
    """Only if it holds this very case."""
    small: bool = False
    """It takes less than a task costs, so it may share one."""
    cores: int = 1
    """How many sandboxes it may keep busy at once."""
    elsewhere: bool = False
    """Its worker writes the result, and the flow seals it."""

    @property
    def name(self) -> str:
        return f"case {self.case_id}"

    @property
    def folder(self) -> CaseFolder:
        return RunFolder(self.run).case_folder(self.case_id)

    @property
    def earlier_folder(self) -> CaseFolder | None:
        return RunFolder(self.source.run).case_folder(self.case_id) if self.source else None

    def redactor(self) -> Redactor:
        return Redactor(
            {name: value.get_secret_value() for name, value in self.secrets.items()},
            {digest: content.get_secret_value() for digest, content in self.files.items()},
        )
