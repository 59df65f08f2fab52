"""One generated failure: replay it, search it, and if it is for evaluation, measure it."""

from spanmend.cases.case import Case
from spanmend.errors import EnvironmentFailure
from spanmend.execution.comparison import compare_steps, summarise, why_it_does_not_hold
from spanmend.execution.opening import ExecutionOptions, open_case
from spanmend.execution.runner import AttemptRunner
from spanmend.records.measures import Split
from spanmend.records.result import Result
from spanmend.records.search import Limits
from spanmend.records.shards import Line
from spanmend.search.conclusion import find_repair
from spanmend.stages.wording import Facts, describe
from spanmend.studies.audits import measure
from spanmend.studies.causes import explain_and_measure
from spanmend.studies.generation.failures import generate_failure
from spanmend.studies.settings import ControlledSettings
from spanmend.studies.trials import trials_on_a_world
from spanmend.studies.world_runner import WorldCandidates, WorldRunner

_NO_GRANTS = ExecutionOptions()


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
    limits, measures = settings.limits(), None
    with open_case(case, _NO_GRANTS, redactor=None) as replayer:
        straight = AttemptRunner(replayer, case.actions, replayer.replay(case.actions))
        result = _search(case, straight, limits)
        if split == "eval":
            measures = measure(trials_on_a_world(case, straight), limits.lengths, case.id)
            measures = measures.model_copy(update={"causes": explain_and_measure(case, straight)})
    return Line(id=case.id, case=case, result=result, provenance=provenance, measures=measures)


def _search(case: Case, straight: AttemptRunner, limits: Limits) -> Result:
    played, fidelity = straight.recorded, straight.replayer.environment.fidelity
    comparisons = compare_steps(case.steps, played.observations, fidelity, strict=True)
    replay = summarise(comparisons, played.verdict, case.outcome)
    if reason := why_it_does_not_hold(case, replay, None):
        raise EnvironmentFailure(f"{case.id} does not replay: {reason}")
    runner = WorldRunner(case, straight)
    found = find_repair(runner, WorldCandidates(case, runner), limits)
    facts = Facts(
        ended="repaired" if found.repair else "not_repaired",
        reason=None if found.repair else "the search was exhaustive",
        replay=replay,
        passed_after=runner.timeline().passed_after,
        search=found.summary,
        repair=found.repair,
    )
    return Result(
        **vars(facts),
        id=case.id,
        finding=describe(facts),
        finding_kind=facts.kind,
        steps_executed=straight.replayer.steps_executed + runner.steps_executed,
    )
