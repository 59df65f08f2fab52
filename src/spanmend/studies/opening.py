"""Define a study, and list its shards. The rest of its life is that of any run."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from spanmend.errors import InputError
from spanmend.records.case_folder import CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.records.manifest import Definition, EndpointUsed, Origin
from spanmend.records.measures import Split
from spanmend.runs import resuming
from spanmend.runs.holding import DEFAULT_STORE, Batch, Start, folder_for, hold_run
from spanmend.runs.mounts import describe_mounts
from spanmend.runs.repeating import signer_of
from spanmend.settings.base import with_no_home
from spanmend.settings.vault import Vault
from spanmend.studies.settings import AuditSettings, ControlledSettings, StudySettings
from spanmend.studies.shards import ShardJob

_SHARD_SIZES: dict[Split, int] = {"train": 1024, "eval": 64}
_OF_THE_SEARCH = (
    *("proposer", "min_span_length", "max_span_length", "max_replacement_length"),
    *("suffix", "check_runs", "no_snapshots"),
)


@contextmanager
def open_study(
    settings: StudySettings, vault: Vault, store: Path = DEFAULT_STORE, start: Start | None = None
) -> Iterator[Batch[StudySettings, ShardJob]]:
    """Given the folder of the same study, it keeps the shards whose seals verify."""
    name = getattr(settings, "run_name", "")
    path = folder_for(settings, store, "study", start or Start(), name).resolve()
    definition, jobs = (
        _controlled(settings, path)
        if isinstance(settings, ControlledSettings)
        else _audit(settings, path)
    )
    with hold_run(path, settings, vault) as held:
        run = held.run
        if held.before and (seals := held.seals):
            resuming.require_same(run, run, definition, settings)
            shards = {job.shard: CaseFolder(run.shard(job.shard).path) for job in jobs}
            jobs = [job for job in jobs if not resuming.is_whole(shards[job.shard], seals)]
        resuming.unseal(run)
        (path / "cases").mkdir(exist_ok=True)
        now = datetime.now(UTC)
        held.write_manifest(definition, now, endpoint=EndpointUsed(), plans={}, rejected=())
        if isinstance(settings, AuditSettings):
            for stored in RunFolder(Path(settings.run)).stored_inputs():
                run.copy_input(stored)
        yield Batch(run, settings, jobs)


def _controlled(settings: ControlledSettings, run: Path) -> tuple[Definition, list[ShardJob]]:
    counts: dict[Split, int] = {"eval": settings.eval_count, "train": settings.train_count}
    jobs = [
        ShardJob(
            run=run,
            settings=settings,
            shard=f"{seed}-{split}-{first:05d}",
            seed=seed,
            split=split,
            first=first,
            end=min(first + _SHARD_SIZES[split], count),
        )
        for seed in settings.seeds
        for split, count in counts.items()
        for first in range(0, count, _SHARD_SIZES[split])
    ]
    shards = tuple(job.shard for job in jobs)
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
        ShardJob(run=run, settings=located, shard=f"{number:05d}", source=name)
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
        shards=tuple(job.shard for job in jobs),
    )
    return definition, jobs
