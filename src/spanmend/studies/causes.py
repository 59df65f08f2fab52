"""An explanation's causes as a repair unit. Unlike a span, they need not be in one piece."""

from spanmend.cases.case import Case
from spanmend.execution.changed_runs import ChangedRuns
from spanmend.execution.runner import AttemptRunner
from spanmend.explaining.calls.method import explain_calls
from spanmend.records.explanation import Explanation, mended_run
from spanmend.records.measures import Causes


def explain_and_measure(case: Case, straight: AttemptRunner) -> Causes:
    """Explain a generated failure against its reference, and confirm that from the start."""
    runs = ChangedRuns(straight.replayer, case.actions, straight.recorded)
    found = explain_calls(case, runs, case.reference, ())
    mended = tuple(action for _, action in mended_run(case.actions, found))
    if found.causes and not runs.confirm(mended):
        return Causes(recovered=False, runs_judged=found.checks_run)
    return measure_causes(found)


def measure_causes(found: Explanation) -> Causes:
    """A call with a changed argument counts as one removed and one inserted, as in a span."""
    if not found.complete:
        return Causes(recovered=False, runs_judged=found.checks_run)
    return Causes(
        recovered=True,
        removed=sum(bool(each.steps) for each in found.call_causes),
        inserted=sum(each.call is not None for each in found.call_causes),
        carried=len(found.carried),
        runs_judged=found.checks_run,
    )
