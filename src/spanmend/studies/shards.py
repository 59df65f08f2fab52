"""A study's job is one shard of failures, which is made and sealed by itself."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from spanmend.base import Model
from spanmend.records.case_folder import CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.records.measures import Split
from spanmend.records.seal import seal_shard
from spanmend.records.shards import Line
from spanmend.reexecution.reopening import SealedRun
from spanmend.runs.sharing import JobShard, in_hand
from spanmend.settings.vault import Vault
from spanmend.studies.auditing import audit_case
from spanmend.studies.controlled import study_failure
from spanmend.studies.settings import ControlledSettings, StudySettings


class ShardJob(Model):
    small: ClassVar[bool] = False

    run: Path
    settings: StudySettings
    shard: str
    seed: int = 0
    split: Split = "eval"
    first: int = 0
    end: int = 0
    """These say which failures to generate; or, with `source`, nothing."""
    source: str = ""
    """The shard or the case of the audited run."""

    @property
    def name(self) -> str:
        return f"shard {self.shard}"


def work_on_shards(shard: JobShard[ShardJob], vault: Vault) -> None:
    for job in in_hand(shard):
        lines = list(_lines(job))
        CaseFolder((stored := RunFolder(job.run).shard(job.shard)).path).remove()
        stored.write(lines)
        confirmed = isinstance(job.settings, ControlledSettings)
        repaired = [line.id for line in lines if line.result.repair and confirmed]
        seal_shard(stored, repaired, vault.signing_key(job.settings))


def _lines(job: ShardJob) -> Iterator[Line]:
    if isinstance(settings := job.settings, ControlledSettings):
        for index in range(job.first, job.end):
            yield study_failure(settings, job.seed, job.split, index)
        return
    source = RunFolder(Path(settings.run))
    is_a_study = source.manifest().definition.shards
    folders = source.shard(job.source).cases() if is_a_study else [source.case_folder(job.source)]
    audited = SealedRun(source, settings)
    yield from (audit_case(audited, folder, settings.max_attempts) for folder in folders)
