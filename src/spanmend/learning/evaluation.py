"""`spanmend evaluate`: one answer for each held-out failure, executed, checked and confirmed."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from spanmend import progress
from spanmend.cases.case import Case
from spanmend.errors import EnvironmentFailure, FlakyCheck, InputError
from spanmend.execution.runner import AttemptRunner
from spanmend.files import file_digest, read_model, write_model
from spanmend.learning.files import (
    DatasetFolder,
    Example,
    HeldOut,
    read_lines,
    require_ours,
    write_lines,
)
from spanmend.learning.scores import Contender, EvaluationFolder, EvaluationTerms, Judged, Score
from spanmend.learning.settings import EvaluateSettings
from spanmend.learning.sources import SourceRun, task_digests
from spanmend.proposers.protocol import Span
from spanmend.records.adapter_card import adapter_digest, read_card
from spanmend.records.case_folder import CaseFolder
from spanmend.records.folder import safe_id
from spanmend.records.search import Repair
from spanmend.settings.common import SandboxSettings
from spanmend.text import name_some
from spanmend.tuned.notation import ProposedRepair, Unreadable, Unresolved, write_span
from spanmend.tuned.prompt import Messages, explained
from spanmend.tuned.proposer import answer_in, candidate_for
from spanmend.tuned.weights import Completion, Weights, require_libraries


@dataclass(frozen=True)
class _Question:
    held_out: HeldOut
    source: SourceRun
    folder: CaseFolder
    repair: Repair
    commonest_span: Span | None

    @property
    def span(self) -> Span:
        return Span(self.repair.start, self.repair.length)


def evaluate_models(settings: EvaluateSettings) -> EvaluationFolder:
    """Given its own folder again, it keeps every answer that was judged."""
    dataset = DatasetFolder.existing(Path(settings.dataset))
    out, contenders = EvaluationFolder(Path(settings.out)), _contenders(settings)
    settings.require_mounts()
    questions = _questions(dataset, settings)
    for path in settings.adapter:
        _require_unseen(Path(path), questions)
    require_libraries()
    _enter(out, EvaluationTerms(held_out=file_digest(dataset.held_out_file)), [*contenders])
    for contender, adapter in contenders.items():
        file = out.scores_file(contender.name)
        done = {(score.run, score.case) for score in _keep_judged(file)}
        if left := [q for q in questions if (q.held_out.run, q.held_out.case) not in done]:
            weights = Weights.load(contender.model, adapter)
            shots = None if adapter else _shots(dataset, contender.shots)
            replies = _replies(weights, left, shots, settings)
            scored = (_score(contender, question, reply) for question, reply in replies)
            progress.count_off(_appending(file, scored), len(left))
    return out


def _contenders(settings: EvaluateSettings) -> dict[Contender, Path | None]:
    """An adapter goes by the name of its folder."""
    found: dict[Contender, Path | None] = {}
    suffix = "-span-given" * settings.give_span
    asked = partial(
        Contender, max_reply_tokens=settings.max_reply_tokens, span_given=settings.give_span
    )
    if model := settings.model:
        found[asked(name=f"base{suffix}", model=model, adapter=None, shots=settings.shots)] = None
    for path in map(Path, settings.adapter):
        name, model = safe_id(path.resolve().name + suffix), read_card(path).model
        if name in (each.name for each in found):
            raise InputError(f"two models would be called {name}; rename the folder {path}")
        found[asked(name=name, model=model, adapter=adapter_digest(path), shots=0)] = path
    if not found:
        raise InputError("there is nothing to evaluate; give --adapter, --model or both")
    return found


def _questions(dataset: DatasetFolder, grants: SandboxSettings) -> list[_Question]:
    """What an answer is scored against comes from the sealed run, not from the dataset."""
    description, questions = dataset.description(), []
    if not description.sets:
        raise InputError(f"{dataset.path} holds no repairs; make one from runs of repair")
    if not (held_out := read_lines(dataset.held_out_file, HeldOut)):
        raise InputError(f"{dataset.path} holds no task out; make one with a higher --eval-share")
    for record in dict.fromkeys(each.run for each in held_out):
        if record not in description.runs:
            raise InputError(f"{dataset.held_out_file} names a run that dataset.json does not")
        source = SourceRun(dataset.path / description.runs[record], grants)
        if source.record != record:
            raise InputError(f"{source.folder.path} has been sealed again; make the dataset anew")
        folders = source.folder.cases_by_id()
        for each in (each for each in held_out if each.run == record):
            if not (folder := folders.get(each.case)) or not (repair := folder.result().repair):
                raise InputError(f"{source.folder.path} has no repaired case {each.case}")
            guess = description.commonest_spans.get(folder.stored_case().environment.kind)
            questions.append(_Question(each, source, folder, repair, guess))
    return list({(each.held_out.run, each.held_out.case): each for each in questions}.values())


def _require_unseen(adapter: Path, questions: Sequence[_Question]) -> None:
    trained_on = set(read_card(adapter).tasks)
    if seen := [
        each.held_out.case
        for each in questions
        if not trained_on.isdisjoint(task_digests(each.folder.case()))
    ]:
        raise InputError(
            f"{adapter} was trained on the tasks of held-out cases, so its score would mean "
            f"nothing: {name_some(seen)}. Use a dataset with the same --eval-share as its own"
        )


def _enter(out: EvaluationFolder, terms: EvaluationTerms, contenders: Sequence[Contender]) -> None:
    require_ours(out.path, out.terms_file.name, "evaluation")
    if out.terms_file.exists() and read_model(out.terms_file, EvaluationTerms) != terms:
        raise InputError(f"{out.path} was made with other held-out failures; give another --out")
    for contender in contenders:
        file, scores = out.contender_file(contender.name), out.scores_file(contender.name)
        if scores.exists() and read_model(file, Contender) != contender:
            raise InputError(
                f"{out.path} has results for another {contender.name}, or with other settings; "
                "give another --out"
            )
    out.contender_file("").parent.mkdir(parents=True, exist_ok=True)
    write_model(out.terms_file, terms)
    for contender in contenders:
        write_model(out.contender_file(contender.name), contender)


def _shots(dataset: DatasetFolder, count: int) -> list[Messages]:
    sets = dataset.description().sets
    examples = read_lines(dataset.file("mrs" if "mrs" in sets else sets[0], "train"), Example)
    return [each.messages for each in examples[:count]]


def _replies(
    weights: Weights,
    questions: Sequence[_Question],
    shots: Sequence[Messages] | None,
    settings: EvaluateSettings,
) -> Iterator[tuple[_Question, Completion | None]]:
    """None where the prompt does not fit. Like lengths share a batch, to spare padding."""
    fitting = []
    for question in questions:
        prompt = question.held_out.prompt
        tokens = weights.prompt_tokens(prompt if shots is None else explained(prompt, shots))
        beginning = write_span(question.span) if settings.give_span else ""
        if len(tokens := tokens + weights.tokens(beginning)) < weights.context:
            fitting.append((question, beginning, tokens))
        else:
            yield question, None
    fitting.sort(key=lambda each: len(each[2]))
    for first in range(0, len(fitting), settings.replies_at_once):
        batch = fitting[first : first + settings.replies_at_once]
        replies = weights.reply([tokens for *_, tokens in batch], settings.max_reply_tokens)
        for (question, beginning, _), reply in zip(batch, replies, strict=True):
            yield question, replace(reply, text=beginning + reply.text)


def _keep_judged(file: Path) -> list[Score]:
    """Neither an error stays, nor a last line that a kill cut short."""
    if not file.exists():
        return []
    os.truncate(file, file.read_bytes().rfind(b"\n") + 1)
    write_lines(file, kept := [each for each in read_lines(file, Score) if each.outcome != "error"])
    return kept


def _appending(file: Path, scores: Iterator[Score]) -> Iterator[None]:
    for score in scores:
        with file.open("a", encoding="utf-8") as lines:
            lines.write(score.model_dump_json() + "\n")
        yield None


def _score(contender: Contender, question: _Question, reply: Completion | None) -> Score:
    case, repair = question.folder.case(), question.repair
    return Score(
        **dict(judge_reply(reply, case, question.source)),
        contender=contender.name,
        run=question.held_out.run,
        case=case.id,
        environment=case.environment.kind,
        reply=reply.text if reply else "",
        certificate=repair.certificate,
        minimal_length=repair.length,
        tied_starts=repair.tied_starts,
        commonest_span=question.commonest_span,
        span_given=contender.span_given,
    )


def judge_reply(reply: Completion | None, case: Case, source: SourceRun) -> Judged:
    if reply is None:
        return Judged(outcome="too_long", reason="the prompt does not fit the model's context")
    try:
        answer = answer_in(reply, case)
        with source.failing_again(case) as runner:
            return _execute(answer, case, runner)
    except Unreadable as problem:
        return Judged(outcome="unparseable", reason=str(problem))
    except EnvironmentFailure as failure:
        return Judged(outcome="error", reason=str(failure))


def _execute(answer: ProposedRepair, case: Case, runner: AttemptRunner) -> Judged:
    """The failure has just been replayed here, so an answer that breaks the sandbox has failed."""
    replacement, passed = None, False
    try:
        candidate = candidate_for(answer, case, runner.replayer)
        replacement, outcome = candidate.actions, runner.attempt((candidate,))
        passed, reason = bool(outcome.passed and runner.confirm((candidate,))), outcome.reason
    except (Unresolved, FlakyCheck, EnvironmentFailure) as failure:
        reason = str(failure)
    return Judged(
        outcome="recovered" if passed else "failed",
        reason=reason,
        span=answer.span,
        inserted=len(answer.replacement),
        replacement=replacement,
    )
