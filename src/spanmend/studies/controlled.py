"""One generated failure: replay it, search it, and if it is for evaluation, measure it."""

from contextlib import closing

from spanmend.cases.case import Case
from spanmend.comparison import compare_step, summarise, why_it_does_not_hold
from spanmend.environments.controlled.world import ControlledSpec
from spanmend.environments.protocol import open_environment
from spanmend.errors import EnvironmentFailure
from spanmend.generation.failures import generate_failure
from spanmend.proposers.protocol import Span
from spanmend.records.measures import Split
from spanmend.records.result import Result
from spanmend.records.shards import Line
from spanmend.runs.settings import RepairSettings
from spanmend.runs.wording import describe
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.search.claims import Repair, SearchSummary
from spanmend.search.finding import finding_kind
from spanmend.search.player import Player
from spanmend.search.spans import Candidate, Searched, search_spans
from spanmend.studies.audits import measure
from spanmend.studies.settings import ControlledSettings
from spanmend.studies.trials import WorldTrials

_NO_GRANTS = SandboxOptions()


def study_failure(settings: ControlledSettings, seed: int, split: Split, index: int) -> Line:
    case, provenance = generate_failure(
        settings.environment,
        settings.failure_set,
        seed,
        split,
        index,
        settings.min_steps,
        settings.max_steps,
    )
    trials = trials_for(case)
    result = _search(case, trials, settings.lengths)
    measures = measure(trials_for(case), settings.lengths, case.id) if split == "eval" else None
    return Line(id=case.id, case=case, result=result, provenance=provenance, measures=measures)


def has_quick_trials(case: Case, searched: RepairSettings) -> bool:
    """Whether `trials_for` offers what that search did."""
    is_plain = (sorted(searched.proposers), searched.suffix) == (["delete", "reference"], "keep")
    return is_plain and isinstance(case.environment, ControlledSpec)


def trials_for(case: Case) -> WorldTrials:
    assert isinstance(case.environment, ControlledSpec)
    return WorldTrials(case.environment.world(), case.actions, case.reference)


def _search(case: Case, trials: WorldTrials, lengths: range) -> Result:
    """The replay and the confirmation go through the ordinary protocol, and take no shortcut."""
    actions = trials.actions
    searched = search_spans(len(actions), lengths, trials.candidates, trials.passes)
    with closing(open_environment(case, _NO_GRANTS)) as environment:
        player = Player(environment, on_check=lambda verdict: None)
        played = player.play(player.start(), actions)
        comparisons = [
            compare_step(step, seen, environment.fidelity, strict=True)
            for step, seen in zip(case.steps, played.observations, strict=True)
        ]
        replay = summarise(comparisons, played.verdict, case.outcome)
        if reason := why_it_does_not_hold(case, replay, 0):
            raise EnvironmentFailure(f"{case.id} does not replay: {reason}")
        repair = _confirmed(player, case, searched.winners) if searched.winners else None
    passed_after, summary = trials.passed_after(), _summary(case, trials, searched, lengths)
    result = Result(
        id=case.id,
        ended="repaired" if repair else "not_repaired",
        reason=None if repair else "the search was exhaustive",
        finding="",
        finding_kind=finding_kind(repair, passed_after, len(actions)),
        replay=replay,
        repair=repair,
        search=summary,
        passed_after=passed_after,
        steps_executed=player.steps_executed + trials.steps_executed,
    )
    return result.model_copy(update={"finding": describe(result)})


def _confirmed(player: Player, case: Case, winners: list[Candidate]) -> Repair:
    winner = winners[0]
    prefix, _, suffix = winner.span.split(case.actions)
    if not player.play(player.start(confirming=True), prefix + winner.replacement + suffix).passed:
        raise EnvironmentFailure(f"{case.id}: a winner failed when it was replayed from the start")
    return Repair(
        start=winner.span.start,
        length=winner.span.length,
        replacement=winner.replacement,
        tied_starts=tuple(each.span.start for each in winners),
        proposer=winner.proposer,
        certificate="exact",
    )


def _summary(case: Case, trials: WorldTrials, searched: Searched, lengths: range) -> SearchSummary:
    steps = len(trials.actions)
    append, replace_all = (
        any(map(trials.passes, reversed(trials.candidates(span))))
        for span in (Span(steps + 1, 0), Span(1, steps))
    )
    slices = f"every slice of the {len(case.reference)}-action reference"
    return SearchSummary(
        min_span_length=lengths.start,
        max_span_length=lengths.stop - 1,
        suffix="keep",
        space={"delete": "the empty replacement", "reference": slices},
        saw_reference=True,
        spans_exhausted=searched.spans_exhausted,
        candidates_exhausted=searched.candidates_exhausted,
        attempts=trials.attempts,
        snapshots=True,
        exhaustive=True,
        doubts=(),
        append_passes=append,
        replace_all_passes=replace_all,
    )
