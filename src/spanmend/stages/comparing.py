"""Compare what a case's steps gave back with their recording, and put that in the trace."""

from collections.abc import Sequence

from spanmend.cases.actions import Observation
from spanmend.execution.comparison import compare_steps
from spanmend.records.replay import Comparison
from spanmend.records.trace import Replayed
from spanmend.settings.flows import RecordingSettings, Settings
from spanmend.stages.open_case import OpenCase


def compare(
    case: OpenCase[Settings], seen: Sequence[Observation], *, strict: bool, traced: bool = True
) -> tuple[tuple[Observation, ...], list[Comparison]]:
    """Compare each step with its recording, and return the observations and the comparisons.

    Both sides are redacted once more, since a later step may have shown more of an output to be
    secret.
    """
    redact = case.redactor.redact
    seen = tuple(each.model_copy(update={"output": redact(each.output)}) for each in seen)
    steps = tuple(
        step.model_copy(update={"output": redact(step.output)}) if step.output else step
        for step in case.stored.steps[: len(seen)]
    )
    comparisons = compare_steps(steps, seen, case.replayer.environment.fidelity, strict)
    if traced:
        for number, (each, comparison) in enumerate(zip(seen, comparisons, strict=True), 1):
            case.trace.write(Replayed(step=number, seen=each, comparison=comparison))
    return seen, comparisons


def tolerance(case: OpenCase[RecordingSettings]) -> float:
    """Return the share of the compared steps that may diverge."""
    return 0 if case.replayer.environment.fidelity.exact else case.settings.max_divergence
