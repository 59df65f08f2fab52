"""`spanmend dataset --for-judges`: sealed explanations as a benchmark for judges of failed runs."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import jinja2

from spanmend.base import Model, digest_of
from spanmend.cases.actions import Action, Turn, keys_of
from spanmend.cases.case import Case
from spanmend.environments.bridge.environment import is_a_stand_in
from spanmend.errors import InputError
from spanmend.files import write_model, write_text
from spanmend.fixing.prompts import describe_step
from spanmend.learning.files import CaseOrigin, require_ours, write_lines
from spanmend.learning.settings import DatasetSettings
from spanmend.learning.sources import ExplainedRun, LeftOut, split_by_task, task_digests
from spanmend.own_files import OwnFiles
from spanmend.records.case_folder import CaseFolder
from spanmend.records.explanation import CallCause, Explanation, ExplanationKind, FileCause
from spanmend.records.measures import Split
from spanmend.records.result import Result
from spanmend.records.trace import Replayed, read_trace
from spanmend.sandboxes.scratch import scratch_folder

FAILURES, LABELS, CARD = "failures.jsonl", "labels.jsonl", "README.md"
DESCRIPTION = "benchmark.json"
_CARD_TEMPLATE = Path(__file__).with_name("templates") / "benchmark_card.md.jinja"


class ShownStep(Model):
    number: int
    said: str | None
    """What the agent wrote just before it took the step."""
    action: Action
    exit_code: int | None
    timed_out: bool
    output: str


class ShownFailure(Model):
    """All that a judge may see of a failure. It has no check, reference, label or case id."""

    id: str
    """A digest, since a case's own id may say what went wrong."""
    split: Split
    environment: str
    task: str | None
    dialogue: tuple[Turn, ...]
    steps: tuple[ShownStep, ...]
    claim: str | None
    """What the agent wrote after its last step."""


class Labels(CaseOrigin):
    """What execution showed of the failure with the same id."""

    id: str
    split: Split
    labelled: Literal["execution-labelled"] = "execution-labelled"
    blamed_steps: tuple[int, ...]
    kind: ExplanationKind
    signature: str
    causes: tuple[FileCause | CallCause, ...]
    complete: bool
    least: bool


class BenchmarkDescription(Model):
    format: Literal[1] = 1
    definition: str
    """A digest of its runs and its settings."""
    runs: dict[str, str]
    """By the digest of its record, each run's path from the benchmark."""
    output_chars: int
    failures: dict[Split, int]
    kinds: dict[ExplanationKind, int]
    blaming_a_step: int
    share_by_chance: float | None
    """What a random step would score on the failures in which a step is blamed."""
    left_out: dict[str, int]
    """Cases that have no line, by reason."""


@dataclass(frozen=True)
class _Failure:
    id: str
    origin: CaseOrigin
    case: Case
    folder: CaseFolder
    explanation: Explanation
    split: Split | None = None
    """Only a study chooses one, and no study is read here."""


def build_benchmark(settings: DatasetSettings) -> BenchmarkDescription:
    """Write the benchmark from the runs' sealed files. Nothing is executed again."""
    out = Path(settings.out).resolve()
    require_ours(out, DESCRIPTION, "benchmark")
    runs = (ExplainedRun(Path(path), settings) for path in settings.runs)
    sources = {each.record: each for each in runs}
    left_out: Counter[str] = Counter()
    splits = split_by_task(_failures([*sources.values()], left_out), settings.eval_share, left_out)
    lines = [(failure, split) for split, failures in splits.items() for failure in failures]
    if not lines:
        reasons = "; ".join(f"{count}: {reason}" for reason, count in left_out.most_common())
        raise InputError(f"no case gives a labelled failure. {reasons}")
    blamed = [(blamed_steps(each.explanation), each.case.steps) for each, _ in lines]
    chances = [len(steps) / len(of) for steps, of in blamed if steps]
    description = BenchmarkDescription(
        definition=digest_of([*sources, settings.eval_share, settings.output_chars]),
        runs={record: os.path.relpath(each.folder.path, out) for record, each in sources.items()},
        output_chars=settings.output_chars,
        failures={split: len(failures) for split, failures in splits.items()},
        kinds=dict(Counter(each.explanation.kind for each, _ in lines).most_common()),
        blaming_a_step=len(chances),
        share_by_chance=sum(chances) / len(chances) if chances else None,
        left_out=dict(left_out.most_common()),
    )
    with scratch_folder() as draft:
        write_lines(draft / FAILURES, (_shown(*line, settings.output_chars) for line in lines))
        write_lines(draft / LABELS, (_labels(*line) for line in lines))
        write_text(draft / CARD, _card(description))
        write_model(draft / DESCRIPTION, description)
        out.mkdir(0o700, parents=True, exist_ok=True)  # it holds what the runs do
        OwnFiles(out).publish(draft, description.definition)
    return description


def blamed_steps(explanation: Explanation) -> tuple[int, ...]:
    """List the steps that the view `explanation_picks` takes for right picks."""
    writers = (s for cause in explanation.causes if cause.kind != "missing" for s in cause.steps)
    return tuple(sorted({*writers, *(each.step for each in explanation.broke)}))


def _failures(sources: Sequence[ExplainedRun], left_out: Counter[str]) -> list[_Failure]:
    found: dict[str, _Failure] = {}
    for source in sources:
        for folder in source.folder.case_folders():
            try:
                failure = _failure(source, folder)
                if failure.id in found:
                    raise LeftOut("it is the same failure as an earlier one")
                found[failure.id] = failure
            except LeftOut as reason:
                left_out[str(reason)] += 1
    return list(found.values())


def _failure(source: ExplainedRun, folder: CaseFolder) -> _Failure:
    explanation, case = _executed_explanation(folder.result()), folder.case()
    origin = CaseOrigin(case=case.id, run=source.record, tasks=task_digests(case))
    said = (turn.text for turn in case.environment.turns)
    # Outputs are no part of it, since they may differ between two replays of one failure.
    id = digest_of([origin.tasks[-1], [*keys_of(case.actions)], [*said]])[:16]
    return _Failure(id, origin, case, folder, explanation)


def _executed_explanation(result: Result) -> Explanation:
    """Raises LeftOut unless it can label a failure. That of an excluded case was only read."""
    if (explanation := result.explanation) is None or result.ended == "excluded":
        raise LeftOut(f"it ended {result.ended}, and no explanation was executed")
    if result.lost_calls:
        raise LeftOut("its log has calls that were not replayed")
    if explanation.kind == "changed_its_tests":
        raise LeftOut("it passes its check, by changing its tests")
    if not (explanation.causes or explanation.broke):
        raise LeftOut("no cause and no breaking step was found")
    if not (result.re_executable and explanation.re_executable):
        raise LeftOut("a secret was taken out of its actions or its causes")
    if any(cause.call and is_a_stand_in(cause.call) for cause in explanation.call_causes):
        raise LeftOut("its cause is a protected solution")
    return explanation


def _shown(failure: _Failure, split: Split, output_chars: int) -> ShownFailure:
    case, trace = failure.case, read_trace(failure.folder.trace_file)
    # A case whose worker died was replayed again, and its trace has the steps twice.
    seen = [*{each.step: each.seen for each in trace if isinstance(each, Replayed)}.values()]
    steps = (
        ShownStep(said=step.said, action=step.action, **describe_step(case, seen, n, output_chars))
        for n, step in enumerate(case.steps)
    )
    return ShownFailure(
        id=failure.id,
        split=split,
        environment=case.environment.kind,
        task=case.environment.task_as_told(case.task),
        dialogue=case.environment.turns,
        steps=tuple(steps),
        claim=case.claim,
    )


def _labels(failure: _Failure, split: Split) -> Labels:
    explanation = failure.explanation
    return Labels(
        **dict(failure.origin),
        id=failure.id,
        split=split,
        blamed_steps=blamed_steps(explanation),
        kind=explanation.kind,
        signature=explanation.signature,
        causes=explanation.causes,
        complete=explanation.complete,
        least=explanation.least,
    )


def _card(description: BenchmarkDescription) -> str:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    return environment.from_string(_CARD_TEMPLATE.read_text("utf-8")).render(dict(description))
