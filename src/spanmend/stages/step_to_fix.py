"""The replay of `fix`, which must reproduce one step."""

from collections.abc import Sequence

from spanmend.cases.actions import Observation
from spanmend.execution.comparison import summarise, why_it_does_not_hold
from spanmend.execution.replayer import Playback
from spanmend.fixing import failure
from spanmend.records.fixing import Reproduction, Target
from spanmend.records.replay import Comparison
from spanmend.settings.flows import FixSettings, RecordingSettings
from spanmend.stages.comparing import compare, tolerance
from spanmend.stages.exclusions import NO_STEP
from spanmend.stages.judges import keep_for_explaining
from spanmend.stages.open_case import OpenCase
from spanmend.stages.results import End, Replay


def reproduce_step(
    case: OpenCase[RecordingSettings], settings: FixSettings
) -> tuple[Replay, Playback]:
    """Replay up to the step. The later steps and the check run only if attempts will need them."""
    recorded, replayer = case.stored, case.replayer
    attempting = settings.attempts > 0 and case.job.sampled
    if attempting and (reason := replayer.environment.beyond_repair()):
        return Replay(End("excluded", reason)), Playback((), None)
    replayer.judges = attempting and replayer.environment.can_judge
    target = failure.choose_target(recorded, settings.at)
    steps = target.step if target and not replayer.judges else None
    explains = replayer.judges and settings.shows_evidence
    played = replayer.replay(
        recorded.actions[:steps], differences=replayer.judges, inventory=True, watch=explains
    )
    played = keep_for_explaining(case, played) if explains else played
    if not (target := target or failure.choose_target(recorded, 0, played.observations)):
        return Replay(End("excluded", NO_STEP)), played
    if not replayer.judges:
        played = Playback(played.observations[: target.step], None)

    seen, comparisons = compare(case, played, strict=settings.strict)
    summary = summarise(comparisons, played.verdict, recorded.outcome, played.differences)
    reason = _why_not_reproduced(case, comparisons[: target.step], played.differences)
    its_own = played.observations[target.step - 1]
    fix = _reproduction(case, settings.signature, target, its_own, reproduced=not reason)
    reason = reason or why_it_does_not_hold(recorded, summary, tolerance(case))
    return Replay(End("diverged", reason) if reason else None, summary, seen, fix), played


def _why_not_reproduced(
    case: OpenCase[RecordingSettings],
    upto: Sequence[Comparison],
    differences: tuple[str, ...] | None,
) -> str | None:
    """The step to fix must match, however many others do."""
    if upto[-1].divergence:
        return (
            f"step {len(upto)}, the one to fix, diverged: {summarise(upto, None).divergences[-1]}"
        )
    before = summarise(upto[:-1], None, end_state_differs=differences)
    return why_it_does_not_hold(case.stored, before, tolerance(case))


def _reproduction(
    case: OpenCase[RecordingSettings],
    given: str,
    target: Target,
    seen: Observation,
    *,
    reproduced: bool,
) -> Reproduction:
    step, fidelity = case.stored.steps[target.step - 1], case.replayer.environment.fidelity
    output = seen.output if step.output is None else step.output
    signature = case.redactor.redact(given) or failure.find_signature(output, fidelity)
    return Reproduction(
        **dict(target),
        failed=bool(failure.has_failed(step, seen)),
        signature=signature,
        reproduced=reproduced,
        signature_reproduced=not signature or failure.shows(signature, seen, fidelity),
    )
