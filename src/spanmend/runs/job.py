"""What a worker process is handed for one case."""

from datetime import datetime
from pathlib import Path

from pydantic import SecretStr

from spanmend.base import Model
from spanmend.records.folder import CaseFolder, RunFolder
from spanmend.redaction.redactor import Redactor
from spanmend.runs.settings import Settings


class Job(Model):
    run: Path
    run_started: datetime
    case_id: str
    settings: Settings
    excluded: str | None
    sampled: bool
    """False if `max_fix_cases` leaves the case out of its sample."""
    secrets: dict[str, SecretStr]
    """What the stored case's placeholders stand for. Prefect keeps no task's parameters."""
    donors: str | None = None
    """The name of their file among the run's inputs, if there are any."""

    @property
    def folder(self) -> CaseFolder:
        return RunFolder(self.run).case_folder(self.case_id)

    def redactor(self) -> Redactor:
        return Redactor({name: value.get_secret_value() for name, value in self.secrets.items()})
