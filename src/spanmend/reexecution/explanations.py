"""Show a sealed explanation again: the failure, the breaking steps, the patch and its leastness."""

from spanmend.cases.case import Case
from spanmend.environments.protocol import Verdict
from spanmend.execution.changed_runs import ChangedRuns
from spanmend.execution.replayer import Replayer
from spanmend.execution.states import States
from spanmend.explaining.calls.ids import Planned, RecordedIds, carry_ids
from spanmend.explaining.changed_tests import failing_in
from spanmend.explaining.changes import Changes
from spanmend.explaining.confirming import replay_with
from spanmend.explaining.mending import verdict_with
from spanmend.explaining.outcomes import Outcomes
from spanmend.explaining.patches import read_patch
from spanmend.explaining.reduction import is_least
from spanmend.records.explanation import CallCause, Explanation, mended_run
from spanmend.text import name_some


def contradiction(case: Case, sealed: Explanation, patch: bytes, replayer: Replayer) -> str | None:
    """Say what does not hold, if anything."""
    if sealed.call_causes:
        return _of_calls(case, sealed, replayer)
    played = replayer.replay(case.actions, watch=True)
    if played.writes is None:
        return f"its files cannot be read: {played.unwatched}"
    states = States(replayer, case.actions, played, case.must_pass)
    if states.recheck_the_end().flaky:
        return "the check gives no steady verdict"
    if played.passed != (sealed.kind == "changed_its_tests"):
        return f"the recorded steps {'pass' if played.passed else 'fail'} the check"
    states.flaky |= {*sealed.flaky}
    before = (states.verdict(each.step - 1) for each in sealed.broke)
    outcomes = Outcomes(states, [*filter(None, before)], sealed.failing)
    if passing := outcomes.mended(states.end):
        return f"{name_some(sorted(passing))} pass with nothing changed"
    for each in sealed.broke:
        for step, wanted in ((each.step - 1, {*each.tests}), (each.step, set())):
            verdict = states.verdict(step)
            if not verdict or outcomes.mended(verdict, step) & {*each.tests} != wanted:
                return f"step {each.step} does not break {name_some(each.tests)}"

    def holds(verdict: Verdict) -> bool:
        if sealed.kind == "changed_its_tests":
            return failing_in(states, verdict) >= {*sealed.also_breaks}
        mends = outcomes.mended(verdict) >= {*sealed.mends}
        spares = outcomes.broken(verdict) <= {*sealed.also_breaks}
        return mends and spares and outcomes.solves(verdict) >= sealed.complete

    def works(some: Changes) -> bool | None:
        verdict = verdict_with(states, some)
        return holds(verdict) if verdict and outcomes.can_tell(verdict) else None

    changes = read_patch(patch, states.history.workspace)
    if {states.history.shown(each.path) for each in changes} != {
        e.path for e in sealed.file_causes
    }:
        return "its patch changes other files than its causes name"
    if not holds(verdict := replay_with(replayer, case.actions, changes)):
        return f"its patch does not do what it says: {verdict.reason or 'the check passes'}"
    if sealed.least and not is_least(changes, works):
        return "its causes are not shown to be a least set"
    return None


def _of_calls(case: Case, sealed: Explanation, replayer: Replayer) -> str | None:
    if (played := replayer.replay(case.actions)).verdict is None or played.passed:
        return "the recorded steps do not fail the check"
    runs = ChangedRuns(replayer, case.actions, played)

    if not runs.confirm(tuple(action for _, action in mended_run(case.actions, sealed))):
        return "the run fails with its causes changed"
    ids = RecordedIds(case, runs).by_step

    def works(causes: tuple[CallCause, ...]) -> bool | None:
        """Without one of the causes the tools may make yet other ids."""
        only = sealed.model_copy(update={"causes": causes, "carried": {}})
        changed = {step for cause in causes for step in cause.steps}
        plan = [
            Planned(step, action, ids.get(step, {}) if step and step not in changed else {})
            for step, action in mended_run(case.actions, only)
        ]
        return runs.passes(carry_ids(plan, runs))

    if sealed.least and not is_least(sealed.call_causes, works):
        return "its causes are not shown to be a least set"
    return None
