"""What a worker process is handed for one case. It holds no secret."""

from datetime import datetime
from pathlib import Path

from spanmend.base import Model
from spanmend.records.folder import CaseFolder, RunFolder
from spanmend.runs.settings import ReplaySettings


class Job(Model):
    run: Path
    run_started: datetime
    case_id: str
    settings: ReplaySettings
    excluded: str | None
    sampled: bool
    """False if `max_fix_cases` leaves the case out of its sample."""
    donors: str
    """The name of their file among the run's inputs, if there are any."""

    @property
    def folder(self) -> CaseFolder:
        return RunFolder(self.run).case_folder(self.case_id)
