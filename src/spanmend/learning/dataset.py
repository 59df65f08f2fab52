"""`spanmend dataset`: sealed repairs as matched training sets, split by task."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import get_args

from spanmend import progress
from spanmend.base import digest_of
from spanmend.environments.bridge.environment import is_a_stand_in
from spanmend.errors import EnvironmentFailure, FlakyCheck, InputError
from spanmend.execution.replacement import SpanReplacement
from spanmend.files import write_model
from spanmend.learning.files import (
    NOT_EXECUTED,
    DatasetDescription,
    DatasetFolder,
    Example,
    ExampleOrigin,
    HeldOut,
    Preference,
    require_ours,
    write_lines,
)
from spanmend.learning.settings import DatasetSettings, Supervision
from spanmend.learning.sources import LeftOut, SourceRun, split_by_task, task_digests
from spanmend.learning.supervision import Supervisor
from spanmend.own_files import OwnFiles
from spanmend.proposers.protocol import Span
from spanmend.records.case_folder import CaseFolder
from spanmend.records.measures import Split
from spanmend.records.search import Repair
from spanmend.records.shards import CaseInShard
from spanmend.sandboxes.scratch import scratch_folder
from spanmend.studies.trials import trials_as_searched
from spanmend.tuned.prompt import ChatMessage, Messages, ask

_ADMITTED = get_args(ExampleOrigin.model_fields["certificate"].annotation)


@dataclass(frozen=True)
class _Failure:
    origin: ExampleOrigin
    environment: str
    repair: Repair
    prompt: Messages
    answers: dict[Supervision, str | None]
    failed_answer: str | None
    split: Split | None
    """If a study has chosen one."""


def build_dataset(settings: DatasetSettings, *, reuse: bool = False) -> DatasetDescription:
    """`reuse` keeps one of the same runs and settings, since outputs may differ between replays."""
    folder = DatasetFolder(Path(settings.out).resolve())
    require_ours(folder.path, folder.description_file.name, "dataset")
    settings.require_mounts()
    sources = {each.record: each for each in (SourceRun(Path(r), settings) for r in settings.runs)}
    terms = settings.model_dump(
        mode="json", exclude={"runs", "out", "for_judges", "max_snapshot_disk", "max_disk"}
    )
    definition = digest_of([*sources, terms])
    if reuse and folder.description_file.exists() and folder.description().definition == definition:
        return folder.description()
    own = OwnFiles(folder.path)
    own.require_unchanged([folder.description_file, folder.held_out_file])  # before the long work
    left_out: Counter[str] = Counter()
    failures = _failures([*sources.values()], settings, left_out)
    splits = split_by_task(failures, settings.eval_share, left_out)
    matched = {split: list(_matched(each, settings, left_out)) for split, each in splits.items()}
    if not (matched["train"] or splits["eval"]):
        reasons = "; ".join(f"{count}: {reason}" for reason, count in left_out.most_common())
        raise InputError(f"no case gives an example. {reasons}")
    description = DatasetDescription(
        definition=definition,
        runs={record: os.path.relpath(s.folder.path, folder.path) for record, s in sources.items()},
        sets=tuple(settings.sets),
        output_chars=settings.output_chars,
        examples={split: len(each) for split, each in matched.items()},
        preferences={s: sum(bool(f.failed_answer) for f in each) for s, each in matched.items()},
        held_out=len(splits["eval"]),
        left_out=dict(left_out.most_common()),
        commonest_spans=_commonest_spans(matched["train"]),
    )
    with scratch_folder() as draft:
        _write(DatasetFolder(draft), description, matched, splits["eval"])
        folder.path.mkdir(0o700, parents=True, exist_ok=True)  # it holds what the runs do
        own.publish(draft, definition)
    return description


def _failures(
    sources: Sequence[SourceRun], settings: DatasetSettings, left_out: Counter[str]
) -> list[_Failure]:
    found: dict[tuple[str, Messages], _Failure] = {}

    cases = [(source, folder) for source in sources for folder in source.folder.case_folders()]

    def reading() -> Iterator[None]:
        for source, folder in cases:
            try:
                failure = _failure(source, folder, settings)
                if (key := (failure.origin.tasks[-1], failure.prompt)) in found:
                    raise LeftOut("it is the same failure as an earlier one")
                found[key] = failure
            except LeftOut as reason:
                left_out[str(reason)] += 1
            except (EnvironmentFailure, FlakyCheck) as error:
                left_out[f"{NOT_EXECUTED}: {error}"] += 1
            yield None

    progress.count_off(reading(), len(cases))
    return list(found.values())


def _failure(source: SourceRun, folder: CaseFolder, settings: DatasetSettings) -> _Failure:
    result = folder.result()
    if result.ended != "repaired" or (repair := result.repair) is None:
        raise LeftOut(f"it ended {result.ended}")
    if repair.certificate not in _ADMITTED:
        raise LeftOut(f"its certificate is {repair.certificate}")
    if not result.re_executable:
        raise LeftOut("a secret was taken out of its actions")
    if any(map(is_a_stand_in, repair.replacement)):
        raise LeftOut("its repair is a protected solution")
    case = folder.case()
    with source.failing_again(case, settings.max_attempts) as runner:
        trials = trials_as_searched(source, case, result, runner, audit=settings.sets != ["mrs"])
        supervisor = Supervisor(runner, trials, SpanReplacement.of(repair))
        kinds: list[Supervision] = ["mrs", *settings.sets]
        answers = {kind: supervisor.answer(kind) for kind in dict.fromkeys(kinds)}
        failed_answer = supervisor.failed_answer(Random(case.id))
    provenance = folder.line().provenance if isinstance(folder, CaseInShard) else None
    origin = ExampleOrigin(
        case=case.id,
        run=source.record,
        tasks=task_digests(case),
        certificate=repair.certificate,
    )
    prompt = ask(case, runner.recorded.observations, settings.output_chars)
    split = provenance.split if provenance else None
    return _Failure(origin, case.environment.kind, repair, prompt, answers, failed_answer, split)


def _matched(
    failures: Sequence[_Failure], settings: DatasetSettings, left_out: Counter[str]
) -> Iterator[_Failure]:
    for failure in failures:
        if lacking := next((kind for kind in settings.sets if not failure.answers[kind]), None):
            left_out[f"it has no {lacking} repair; --sets without {lacking} keeps it"] += 1
        else:
            yield failure


def _commonest_spans(failures: Sequence[_Failure]) -> dict[str, Span]:
    counts: defaultdict[str, Counter[Span]] = defaultdict(Counter)
    for failure in failures:
        repair = failure.repair
        counts[failure.environment].update(Span(s, repair.length) for s in repair.tied_starts)
    return {kind: spans.most_common(1)[0][0] for kind, spans in sorted(counts.items()) if spans}


def _write(
    folder: DatasetFolder,
    description: DatasetDescription,
    matched: dict[Split, list[_Failure]],
    held_out: Sequence[_Failure],
) -> None:
    for split, failures in matched.items():
        for kind in description.sets:
            examples = (
                Example(**dict(f.origin), messages=f.prompt + _said(f.answers[kind]))
                for f in failures
            )
            write_lines(folder.file(kind, split), examples)
        pairs = (_preference(each) for each in failures if each.failed_answer)
        write_lines(folder.file("preferences", split), pairs)
    write_lines(
        folder.held_out_file, (HeldOut(**dict(f.origin), prompt=f.prompt) for f in held_out)
    )
    write_model(folder.description_file, description)


def _preference(failure: _Failure) -> Preference:
    chosen, rejected = _said(failure.answers["mrs"]), _said(failure.failed_answer)
    return Preference(
        **dict(failure.origin), prompt=failure.prompt, chosen=chosen, rejected=rejected
    )


def _said(answer: str | None) -> Messages:
    assert answer
    return (ChatMessage(role="assistant", content=answer),)
