"""What a worker process is handed for one case."""

from pathlib import Path

from spanmend.base import Model
from spanmend.records.folder import CaseFolder, RunFolder
from spanmend.runs.settings import RepairSettings, ReplaySettings


class Job(Model):
    run: Path
    case_id: str
    settings: RepairSettings | ReplaySettings
    donors: str = ""
    """The name of their file among the run's inputs."""

    @property
    def folder(self) -> CaseFolder:
        return RunFolder(self.run).case_folder(self.case_id)
