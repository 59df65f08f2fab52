"""Keep what an explanation needs of a replay: its file states, or a judge of changed runs."""

from dataclasses import replace

from spanmend.environments.file_states import workspace_of
from spanmend.execution.changed_runs import ChangedRuns
from spanmend.execution.replayer import Playback
from spanmend.execution.states import States
from spanmend.settings.flows import Settings
from spanmend.stages.open_case import OpenCase


def keep_for_explaining(case: OpenCase[Settings], played: Playback) -> Playback:
    """Give the replay back, with its verdict checked again if its writes were kept."""
    actions = case.stored.actions
    if played.writes is not None:
        case.states = States(case.replayer, actions, played, case.stored.must_pass)
        return replace(played, verdict=case.states.recheck_the_end())
    if played.verdict and not workspace_of(case.replayer.environment):
        case.changed_runs = ChangedRuns(case.replayer, actions, played)
    return played
