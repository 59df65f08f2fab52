"""The stage `span_search`: the shortest span whose replacement makes the check pass."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from spanmend.fixing.fixers import spans_asked_in
from spanmend.fixing.loop import Fix
from spanmend.fixing.model_search import ModelSearch
from spanmend.fixing.suspects import suspects
from spanmend.proposers.protocol import Material, Span
from spanmend.search.candidates import Candidates, load_candidates
from spanmend.search.conclusion import conclude
from spanmend.search.spans import search_spans
from spanmend.settings.flows import RepairSettings
from spanmend.stages.evidence import evidence_of
from spanmend.stages.exclusions import Excluded
from spanmend.stages.open_case import OpenCase
from spanmend.stages.questions import pick_steps
from spanmend.stages.results import End, Replay, SearchResult
from spanmend.tuned.proposer import AdapterProposer

FixLoop = Callable[[OpenCase[RepairSettings], Replay, Span], Fix]
"""The stage `attempt_fix`, with its retries."""


def span_search(case: OpenCase[RepairSettings], replay: Replay, fix_loop: FixLoop) -> SearchResult:
    """Search the finite proposers' replacements, and then ask the model for a shorter span."""
    settings, runner, limits = case.settings, case.runner, case.settings.limits()
    candidates = _candidates(case)
    searched = search_spans(runner, candidates, limits.lengths)
    if settings.uses_model and case.job.sampled:
        model = ModelSearch(
            case=case.stored,
            runner=runner,
            most_spans=settings.max_model_spans,
            suspects=partial(_suspects, case, replay),
            on_record=spans_asked_in(case.decisions.known),
            fix_loop=partial(fix_loop, case, replay),
            trail=case.folder.trail,
            attempts_a_span=settings.fix_attempts,
        )
        searched, candidates = model.improve(searched, candidates, limits.lengths)
    elif settings.uses_model:
        case.warnings.append("the model was not asked: the case is outside the sample")
    model_attempts = case.budget.spent.attempts - runner.attempts
    found = conclude(searched, runner, candidates, limits, model_attempts=model_attempts)
    if found.repair:
        return SearchResult(None, found.summary, found.repair)
    if (fault := case.replayer.check_fault) and not searched.stopped:
        raise Excluded(f"on every state that was tried, {fault}")
    if why := runner.objection:
        case.warnings.append(f"an attempt's pass did not count: {why}; see --unprotect")
    reason = "; ".join(found.summary.doubts) or "the search was exhaustive"
    end = End("out_of_budget" if searched.stopped else "not_repaired", reason)
    return SearchResult(end, found.summary, None)


def _suspects(case: OpenCase[RepairSettings], replay: Replay) -> list[int]:
    picked, history = pick_steps(case, replay), case.states.history if case.states else None
    replayed = case.runner.recorded.observations
    return suspects(case.stored, replayed, picked, evidence_of(case), history)


def _candidates(case: OpenCase[RepairSettings]) -> Candidates:
    settings, recording = case.settings, case.recording
    reference = case.replayer.environment.reference()
    material = Material(recording, reference, case.donors(), settings.max_replacement_length)
    candidates = load_candidates(settings.finite_proposers, material)
    if not settings.adapter:
        return candidates
    adapter = AdapterProposer(
        Path(settings.adapter),
        recording,
        case.runner,
        settings.max_span_length,
        case.warnings.append,
    )
    return candidates.adding("adapter", adapter)
