"""Compare what a case's steps gave back with their recording, and put that in the trace."""

from spanmend.cases.actions import Observation
from spanmend.execution.comparison import compare_steps
from spanmend.execution.harm import weigh_divergences
from spanmend.execution.replayer import Playback
from spanmend.records.replay import Comparison
from spanmend.records.trace import Replayed
from spanmend.sessions.commands import may_write_files
from spanmend.settings.flows import RecordingSettings, Settings
from spanmend.stages.open_case import OpenCase


def compare(
    case: OpenCase[Settings], played: Playback, *, strict: bool, traced: bool = True
) -> tuple[tuple[Observation, ...], list[Comparison]]:
    """Compare each step with its recording, and return the observations and the comparisons.

    Both sides are redacted once more, since a later step may have shown more of an output to be
    secret.
    """
    redact = case.redactor.redact
    seen = tuple(
        each.model_copy(update={"output": redact(each.output)}) for each in played.observations
    )
    steps = tuple(
        step.model_copy(update={"output": redact(step.output)}) if step.output else step
        for step in case.stored.steps[: len(seen)]
    )
    fidelity = case.replayer.environment.fidelity
    comparisons = compare_steps(steps, seen, fidelity, strict)
    if played.differences is None and not fidelity.exact:  # or else they are not needed
        comparisons = weigh_divergences(case.replayer, case.stored.actions, comparisons)
    if case.stored.end_state is not None:  # so that the likely step is named, if that differs
        comparisons = [
            each.model_copy(
                update={"harmful": bool(each.divergence) and may_write_files(step.action)}
            )
            for each, step in zip(comparisons, steps, strict=True)
        ]
    for step, how in played.edits_differing.items():
        differs = {"compared": True, "divergence": how, "harmful": True, "symptoms": None}
        comparisons[step - 1] = comparisons[step - 1].model_copy(update=differs)
    if traced:
        for number, (each, comparison) in enumerate(zip(seen, comparisons, strict=True), 1):
            case.trace.write(Replayed(step=number, seen=each, comparison=comparison))
    return seen, comparisons


def tolerance(case: OpenCase[RecordingSettings]) -> float | None:
    """Return the share of the compared steps that may diverge, or None if all must be exact."""
    return None if case.replayer.environment.fidelity.exact else case.settings.max_divergence
