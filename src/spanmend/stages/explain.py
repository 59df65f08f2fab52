"""The stage `explain`: which steps broke which tests, and what makes them fail."""

from collections.abc import Iterator
from contextlib import contextmanager

from spanmend.activity import doing
from spanmend.cases.actions import Actions
from spanmend.cases.case import Case
from spanmend.environments.protocol import knows_writes
from spanmend.errors import EnvironmentFailure, FlakyCheck, TooMuchWritten
from spanmend.execution.changed_runs import ChangedRuns
from spanmend.execution.states import States
from spanmend.explaining.calls.method import MOST_DONORS, explain_calls
from spanmend.explaining.files import Finding, explain_files
from spanmend.explaining.targets import Targets
from spanmend.proposers.protocol import Donor
from spanmend.records.explanation import Explanation
from spanmend.sessions.recorded_tests import doubts
from spanmend.settings.flows import ExplainingSettings, RepairSettings, Settings
from spanmend.stages.exclusions import Diverged, Excluded
from spanmend.stages.open_case import OpenCase
from spanmend.stages.replay_prefix import contradiction
from spanmend.stages.results import Replay


def explain(case: OpenCase[ExplainingSettings], replay: Replay) -> Finding | None:
    """Find an explanation, which holds once `verify` has confirmed it.

    None means that there is nothing to explain, or that `repair` goes on without.
    """
    settings, judge = case.settings, case.states or case.changed_runs
    repairs = isinstance(settings, RepairSettings)
    if not judge:
        return None if replay.end else _unexplained(replay.unwatched or "it has no verdict")
    if isinstance(judge, ChangedRuns) and (replay.end or getattr(settings, "regenerates", False)):
        return None
    try:
        with charging(case, judge):
            found = (
                _explain(case, judge) if isinstance(judge, States) else _explain_calls(case, judge)
            )
    except (EnvironmentFailure, FlakyCheck) as failure:
        # A search confirms its own result, so it can go on where only the explanation failed.
        is_flaky = isinstance(failure, FlakyCheck) and case.states and case.states.varied_unchanged
        goes_on = repairs and not is_flaky
        if not (goes_on or isinstance(failure, TooMuchWritten)):
            raise
        found = _unexplained(str(failure))
    if found and not repairs and not judge.end.passed:
        _require_a_sound_check(case, found.explanation)
    return found


@contextmanager
def charging(case: OpenCase[Settings], judge: States | ChangedRuns) -> Iterator[None]:
    """Count each state that is judged against the case's caps."""

    def charge() -> None:
        case.budget.spend_check()
        activity.done = judge.judged - 1

    with doing("explaining, check", case.budget.most_checks, may_end_early=True) as activity:
        case.replayer.stage, judge.charge = "explanation", charge
        try:
            yield
        finally:
            case.replayer.stage, judge.charge = "search", lambda: None


def _explain(case: OpenCase[ExplainingSettings], states: States) -> Finding | None:
    targets = Targets(case.stored, states, *_solutions(case))
    found = explain_files(case.stored, states, targets, case.settings.max_checks)
    if found and not (found.changes or states.stopped or states.hold_when_alone()):
        found = explain_files(case.stored, states, targets, case.settings.max_checks)
    judged = (
        (each for each in found.explanation.timeline if each.known == "judged") if found else ()
    )
    if why := contradiction(case.stored, [each.after for each in judged if each.passed]):
        raise Diverged(why)
    if found and case.stored.end_state is not None:
        found.explanation = _for_its_user(found.explanation, case.stored, states)
    return found


def _for_its_user(found: Explanation, case: Case, states: States) -> Explanation:
    """A session in the user's own project has no reference, and some steps are the user's."""
    outside = (n for n in sorted(found.blamed_steps) if case.steps[n - 1].author != "agent")
    has_passed = found.causes or any(each.passing for each in found.timeline)
    never = (
        "the replay has no state that does better.",
        "If it was red before this session, look at your uncommitted work, or add --last 2.",
        "If it was green, the start was not recovered whole.",
        *doubts(case.steps),
    )
    reason = found.reason if has_passed or states.stopped else " ".join(never)
    return found.model_copy(update={"outside_steps": (*outside,), "reason": reason})


def _explain_calls(case: OpenCase[ExplainingSettings], runs: ChangedRuns) -> Finding:
    reference, donors = _solutions(case)
    is_known = reference or (
        case.settings.sees_reference and knows_writes(runs.replayer.environment)
    )
    return Finding(explain_calls(case.stored, runs, reference if is_known else None, donors))


def _solutions(case: OpenCase[ExplainingSettings]) -> tuple[Actions, tuple[Donor, ...]]:
    """Give the reference and the donors, as far as the run may be compared with them."""
    reference = case.replayer.environment.reference() if case.settings.sees_reference else ()
    return reference, case.donors(MOST_DONORS)


def _unexplained(reason: str) -> Finding:
    return Finding(Explanation(kind="unexplained", reason=reason))


def _require_a_sound_check(case: OpenCase[ExplainingSettings], found: Explanation) -> None:
    """A complete explanation shows that the check can pass, which spares running the solution."""
    if found.complete:
        return
    if reason := case.replayer.environment.beyond_repair():
        raise Excluded(reason)
    if (fault := case.replayer.check_fault) and not (case.states and case.states.stopped):
        raise Excluded(f"on every state that was tried, {fault}")
