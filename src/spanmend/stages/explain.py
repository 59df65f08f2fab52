"""The stage `explain`: which steps broke which tests, and which lines make them fail."""

from spanmend.environments.file_states import workspace_of
from spanmend.errors import EnvironmentFailure, FlakyCheck, TooMuchWritten
from spanmend.execution.states import States
from spanmend.explaining.files import Finding, explain_files
from spanmend.explaining.targets import Targets
from spanmend.records.donors import load_donors
from spanmend.records.explanation import Explanation
from spanmend.records.folder import RunFolder
from spanmend.settings.flows import ExplainingSettings, RepairSettings
from spanmend.stages.exclusions import Diverged, Excluded
from spanmend.stages.open_case import OpenCase
from spanmend.stages.replay_prefix import contradiction
from spanmend.stages.results import Replay


def explain(case: OpenCase[ExplainingSettings], replay: Replay) -> Finding | None:
    """Find an explanation, which holds once `verify` has confirmed it.

    None means that there is nothing to explain, or that `repair` goes on without.
    """
    repairs, environment = isinstance(case.settings, RepairSettings), case.replayer.environment
    if not (states := case.states):
        if replay.end or (repairs and not workspace_of(environment)):
            return None
        kind = case.stored.environment.kind
        return _unexplained(replay.unwatched or f"only files are explained, and {kind} has none")
    case.replayer.stage, states.charge = "explanation", case.budget.spend_check
    try:
        found = _explain(case, states)
    except (EnvironmentFailure, FlakyCheck) as failure:
        # A search confirms its own result, so it can go on where only the explanation failed.
        goes_on = repairs and not (isinstance(failure, FlakyCheck) and states.varied_unchanged)
        if not (goes_on or isinstance(failure, TooMuchWritten)):
            raise
        found = _unexplained(str(failure))
    finally:
        case.replayer.stage, states.charge = "search", lambda: None
    if found and not repairs and not states.end.passed:
        _require_a_sound_check(case, found.explanation)
    return found


def _explain(case: OpenCase[ExplainingSettings], states: States) -> Finding | None:
    donors = load_donors(RunFolder(case.job.run), case.job.donors, case.stored.id)
    targets = Targets(case.stored, states, donors)
    found = explain_files(case.stored, states, targets, case.settings.max_checks)
    judged = (
        (each for each in found.explanation.timeline if each.known == "judged") if found else ()
    )
    if why := contradiction(case.stored, [each.after for each in judged if each.passed]):
        raise Diverged(why)
    return found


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
