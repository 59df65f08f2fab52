"""The stage `regenerate`: keep a prefix, and let a policy go on from it."""

from itertools import product

from spanmend.errors import EnvironmentFailure, OutOfBudget
from spanmend.fixing.notation import notation_for
from spanmend.records.regeneration import Method, Regeneration, Route, Signals
from spanmend.redaction.environment import RedactingEnvironment
from spanmend.regeneration.conversation import ConversationPolicy
from spanmend.regeneration.policies import ModelPolicy, Planner, Policy
from spanmend.regeneration.router import failing_since, progress_gained, route
from spanmend.regeneration.trials import Hint, Regenerator
from spanmend.settings.flows import RepairSettings, Settings
from spanmend.settings.methods import RegenerationSettings
from spanmend.stages.exclusions import OUTSIDE_THE_SAMPLE
from spanmend.stages.model_access import blank_request
from spanmend.stages.open_case import OpenCase
from spanmend.stages.questions import pick_steps
from spanmend.stages.results import End, Replay, SearchResult

_COMPARED: tuple[Method, ...] = ("keep", "restart", "continue")


def regenerate(case: OpenCase[RepairSettings], replay: Replay) -> SearchResult:
    """Run each method's trials. The repair is the recovery that kept the longest prefix."""
    settings = case.settings
    trials = Regenerator(
        runner=case.runner,
        policy=_policy(case),
        terms=settings.terms(),
        ask=case.ask,
        stop=case.decisions.stops.at,
        spend_attempt=case.budget.spend_model_attempt,
    )
    routed = stopped = None
    try:
        hint = _hint(case, replay)
        routed = None if settings.method == "search" else _route(case, replay, hint)
        methods = (routed.choice if routed else "search",)
        for sample, method in product(
            range(1, settings.samples + 1), _COMPARED if settings.method == "compare" else methods
        ):
            trials.run(method, sample, hint)
    except OutOfBudget as cap:
        stopped = str(cap)
    summary = Regeneration(
        **dict(trials.terms),
        samples=settings.samples,
        route=routed,
        trials=tuple(trials.finished),
        stopped=stopped,
    )
    if trials.winner:
        return SearchResult(None, summary, trials.winner.as_repair("recovered"))
    made = [each for trial in trials.finished for each in trial.rollouts]
    if made and all(each.recovered is None for each in made):
        raise EnvironmentFailure(f"no rollout could be judged: {made[0].stopped}")
    if stopped:
        return SearchResult(End("out_of_budget", f"it stopped at {stopped}"), summary, None)
    end = End("not_repaired", "no rollout recovered, which is not exhaustive")
    return SearchResult(end, summary, None)


def why_not_regenerated(case: OpenCase[Settings], settings: RegenerationSettings) -> str | None:
    """Say why the case is excluded, if it is.

    Where a dialogue is regenerated too, what the recorded one got wrong no longer matters.
    """
    environment = _environment(case)
    if not case.job.sampled:
        return OUTSIDE_THE_SAMPLE
    if settings.policy == "planner" and not environment.has_planner():
        return "its environment has no planner; use --policy model"
    if environment.can_judge and environment.dialogue():
        return None
    return environment.beyond_repair()


def _environment(case: OpenCase[Settings]) -> RedactingEnvironment:
    environment = case.replayer.environment
    assert isinstance(environment, RedactingEnvironment)
    return environment


def _policy(case: OpenCase[RepairSettings]) -> Policy:
    if case.settings.policy == "planner":
        return Planner()
    environment, blank = _environment(case), blank_request(case.settings)
    if dialogue := environment.dialogue():
        return ConversationPolicy(case.templates, blank, dialogue)
    task, notation = case.stored.task or "Carry on with the work.", notation_for(case.stored)
    return ModelPolicy(case.templates, blank, notation, task, environment.instructions())


def _hint(case: OpenCase[RepairSettings], replay: Replay) -> Hint:
    before = case.budget.spent.tokens
    picked = pick_steps(case, replay) if case.settings.has_model else []
    return Hint(next(iter(picked), None), case.budget.spent.tokens - before)


def _route(case: OpenCase[RepairSettings], replay: Replay, hint: Hint) -> Route:
    """An exact replay goes the way that its record went, even if the rules have changed since."""
    assert replay.summary
    earlier = case.job.earlier_folder if case.job.source and case.job.source.exact else None
    if earlier and earlier.is_finished() and (done := earlier.result().regeneration) and done.route:
        return done.route
    return route(
        Signals(
            steps=replay.summary.steps,
            first_divergence=min(replay.summary.diverged, default=None),
            progress_gained=progress_gained(case.runner),
            failing_since=failing_since(case.runner),
            pick=hint.step,
        )
    )
