"""`spanmend dataset`: repairs as matched sets, and explained calls as pairs, split by task."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import TypeVar, get_args

import jinja2

from spanmend import progress
from spanmend.base import digest_of
from spanmend.environments.bridge.environment import is_a_stand_in
from spanmend.errors import EnvironmentFailure, FlakyCheck, InputError
from spanmend.execution.replacement import SpanReplacement
from spanmend.files import write_model, write_text
from spanmend.learning.files import (
    NOT_EXECUTED,
    CallPairCounts,
    DatasetDescription,
    DatasetFolder,
    Example,
    ExampleOrigin,
    HeldOut,
    Preference,
    require_ours,
    write_lines,
)
from spanmend.learning.pairs import PairedFailure, paired_failure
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
_CARD = Path(__file__).with_name("templates") / "call_pairs_card.md.jinja"
_ONLY_CHATS = (
    "A run of explain gives pairs only for tau2, --tools and --mcp. "
    "Give a run of repair, or add --for-judges"
)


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

    @property
    def key(self) -> Hashable:
        return self.origin.tasks[-1], self.prompt


F = TypeVar("F", _Failure, PairedFailure)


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
    unpaired: Counter[str] = Counter()
    cases = [(each, case) for each in sources.values() for case in each.folder.case_folders()]
    searched = [(source, case) for source, case in cases if source.has_repairs]
    chats = [(source, case) for source, case in cases if case.stored_case().environment.is_a_chat]
    failures = _gathered(searched, partial(_failure, settings=settings), left_out)
    pairs = split_by_task(_gathered(chats, paired_failure, unpaired), settings.eval_share, unpaired)
    splits = split_by_task(failures, settings.eval_share, left_out)
    matched = {split: list(_matched(each, settings, left_out)) for split, each in splits.items()}
    if not (matched["train"] or splits["eval"] or any(pairs.values())):
        reasons = "; ".join(f"{n}: {reason}" for reason, n in (left_out | unpaired).most_common())
        raise InputError(f"no case gives an example. {reasons or _ONLY_CHATS}")
    counts = CallPairCounts(
        pairs={split: len(each) for split, each in pairs.items()},
        left_out=dict(unpaired.most_common()),
    )
    description = DatasetDescription(
        definition=definition,
        runs={record: os.path.relpath(s.folder.path, folder.path) for record, s in sources.items()},
        sets=tuple(settings.sets) if searched else (),
        output_chars=settings.output_chars,
        examples={split: len(each) for split, each in matched.items()},
        preferences={s: sum(bool(f.failed_answer) for f in each) for s, each in matched.items()},
        held_out=len(splits["eval"]),
        left_out=dict(left_out.most_common()),
        commonest_spans=_commonest_spans(matched["train"]),
        call_pairs=counts if chats else None,
    )
    with scratch_folder() as draft:
        if searched:
            _write_sets(DatasetFolder(draft), description, matched, splits["eval"])
        _write_pairs(DatasetFolder(draft), pairs)
        write_model(DatasetFolder(draft).description_file, description)
        folder.path.mkdir(0o700, parents=True, exist_ok=True)  # it holds what the runs do
        own.publish(draft, definition)
    return description


def _gathered(
    cases: Sequence[tuple[SourceRun, CaseFolder]],
    read: Callable[[SourceRun, CaseFolder], F],
    left_out: Counter[str],
) -> list[F]:
    found: dict[Hashable, F] = {}

    def reading() -> Iterator[None]:
        for source, folder in cases:
            try:
                if (failure := read(source, folder)).key in found:
                    raise LeftOut("it is the same failure as an earlier one")
                found[failure.key] = failure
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


def _write_sets(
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


def _write_pairs(folder: DatasetFolder, pairs: dict[Split, list[PairedFailure]]) -> None:
    """An empty split gets no file, since `datasets` cannot load one."""
    if splits := [split for split, each in pairs.items() if each]:
        for split in splits:
            write_lines(folder.file("call_pairs", split), (each.origin for each in pairs[split]))
        card = jinja2.Template(_CARD.read_text("utf-8"), keep_trailing_newline=True)
        write_text(folder.path / "call_pairs/README.md", card.render(splits=splits))


def _preference(failure: _Failure) -> Preference:
    chosen, rejected = _said(failure.answers["mrs"]), _said(failure.failed_answer)
    return Preference(
        **dict(failure.origin), prompt=failure.prompt, chosen=chosen, rejected=rejected
    )


def _said(answer: str | None) -> Messages:
    assert answer
    return (ChatMessage(role="assistant", content=answer),)
