"""A study's folder, from its settings to its totals. Each shard is made and sealed by itself."""

import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from spanmend.base import Model, digest_of
from spanmend.errors import InputError
from spanmend.files import naming_a_full_disk, write_model
from spanmend.records.case_folder import CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.records.locks import as_worker
from spanmend.records.manifest import Definition, EndpointUsed, Manifest, Origin, Totals
from spanmend.records.measures import Split
from spanmend.records.seal import seal_shard
from spanmend.records.shards import Line
from spanmend.runs import resuming
from spanmend.runs.mounts import describe_mounts
from spanmend.runs.opening import DEFAULT_STORE, versions
from spanmend.runs.repeating import signer_of
from spanmend.runs.settings import RepairSettings, with_no_home
from spanmend.runs.staging import held
from spanmend.runs.vault import Vault
from spanmend.studies.auditing import audit_case
from spanmend.studies.controlled import study_failure
from spanmend.studies.settings import AuditSettings, ControlledSettings, StudySettings

_SHARD_SIZES: dict[Split, int] = {"train": 1024, "eval": 64}
_OF_THE_SEARCH = (
    *("proposer", "min_span_length", "max_span_length", "max_replacement_length"),
    *("suffix", "check_runs", "no_snapshots"),
)


class ShardJob(Model):
    run: Path
    settings: StudySettings
    name: str
    seed: int = 0
    split: Split = "eval"
    first: int = 0
    end: int = 0
    """These say which failures to generate; or, with `source`, nothing."""
    source: str = ""
    """The shard or the case of the audited run."""


@dataclass(frozen=True)
class Study:
    run: RunFolder
    settings: StudySettings
    jobs: list[ShardJob]


@contextmanager
def open_study(
    settings: StudySettings, vault: Vault, store: Path = DEFAULT_STORE
) -> Iterator[Study]:
    """Given the folder of the same study, it keeps the shards whose seals verify."""
    now, key = datetime.now(UTC), vault.signing_key(settings)
    name = getattr(settings, "run_name", "") or f"{now:%Y%m%d-%H%M%S}-study-{secrets.token_hex(2)}"
    path = (Path(settings.out) if settings.out else store / name).resolve()
    definition, jobs = (
        _controlled(settings, path)
        if isinstance(settings, ControlledSettings)
        else _audit(settings, path)
    )
    with naming_a_full_disk(path), held(path) as run:
        before = run.manifest() if run.manifest_file.exists() else None
        found = resuming.require_untouched(run, key)
        if before:
            resuming.require_same(run, run, definition, settings)
        left = [
            job
            for job in jobs
            if not resuming.is_whole(CaseFolder(run.shard(job.name).path), found)
        ]
        resuming.unseal(run)
        manifest = Manifest(
            definition=definition,
            definition_hash=digest_of(definition.model_dump(mode="json")),
            versions=versions(),
            endpoint=EndpointUsed(),
            plans={},
            rejected=(),
            started=before.started if before else now,
        )
        (path / "cases").mkdir(exist_ok=True)
        write_model(run.manifest_file, manifest)
        if isinstance(settings, AuditSettings):
            for stored in RunFolder(Path(settings.run)).stored_inputs():
                run.copy_input(stored)
        yield Study(run, settings, left)


def _controlled(settings: ControlledSettings, run: Path) -> tuple[Definition, list[ShardJob]]:
    counts: dict[Split, int] = {"eval": settings.eval_count, "train": settings.train_count}
    jobs = [
        ShardJob(
            run=run,
            settings=settings,
            name=f"{seed}-{split}-{first:05d}",
            seed=seed,
            split=split,
            first=first,
            end=min(first + _SHARD_SIZES[split], count),
        )
        for seed in settings.seeds
        for split, count in counts.items()
        for first in range(0, count, _SHARD_SIZES[split])
    ]
    shards = tuple(job.name for job in jobs)
    return Definition(
        flow="study", settings=settings.defining(), prompts={}, cases={}, shards=shards
    ), jobs


def _audit(settings: AuditSettings, run: Path) -> tuple[Definition, list[ShardJob]]:
    source = RunFolder.existing(Path(settings.run).resolve())
    earlier = source.manifest()
    if earlier.definition.flow not in ("repair", "study") or not signer_of(source):
        raise InputError(f"{settings.run} is no finished run of repair, and no finished study")
    names = earlier.definition.shards or tuple(earlier.definition.cases)
    located = settings.model_copy(update={"run": str(source.path)})
    jobs = [
        ShardJob(run=run, settings=located, name=f"{number:05d}", source=name)
        for number, name in enumerate(names)
    ]
    searched = {k: v for k, v in earlier.definition.settings.items() if k in _OF_THE_SEARCH}
    definition = Definition(
        flow="study",
        settings=with_no_home({**settings.defining(), **searched}),
        mounts=describe_mounts(settings.sandbox_options()),
        prompts={},
        source=Origin(started=earlier.started, exact=False, fork=None),
        cases={},
        shards=tuple(job.name for job in jobs),
    )
    return definition, jobs


def work_on_shard(job: ShardJob, vault: Vault) -> None:
    run = RunFolder(job.run)
    with as_worker(run):
        lines = list(_lines(job))
        CaseFolder((shard := run.shard(job.name)).path).remove()
        shard.write(lines)
        confirmed = isinstance(job.settings, ControlledSettings)
        repaired = [line.id for line in lines if line.result.repair and confirmed]
        seal_shard(shard, repaired, vault.signing_key(job.settings))


def _lines(job: ShardJob) -> Iterator[Line]:
    if isinstance(settings := job.settings, ControlledSettings):
        for index in range(job.first, job.end):
            yield study_failure(settings, job.seed, job.split, index)
        return
    source = RunFolder(Path(settings.run))
    earlier = source.manifest().definition
    searched = RepairSettings.of_a_run(earlier.settings)
    folders = (
        source.shard(job.source).cases() if earlier.shards else [source.case_folder(job.source)]
    )
    yield from (audit_case(folder, searched, settings) for folder in folders)


class _Counted(BaseModel):
    ended: str
    steps_executed: int


class _LineCounted(BaseModel):
    result: _Counted


def close_study(run: RunFolder) -> None:
    ended: Counter[str] = Counter()
    steps = 0
    for shard in run.shards():
        with shard.file.open("rb") as lines:
            for line in map(_LineCounted.model_validate_json, lines):
                ended[line.result.ended] += 1
                steps += line.result.steps_executed
    totals = Totals(
        cases=ended.total(), ended=ended, errored_cases=ended["error"], steps_executed=steps
    )
    finished = {"finished": datetime.now(UTC), "totals": totals}
    write_model(run.manifest_file, run.manifest().model_copy(update=finished))
