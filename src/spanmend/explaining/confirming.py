"""Confirm a change: replay from the start with no snapshot, apply its patch, and run the check."""

from collections.abc import Callable
from contextlib import closing

from spanmend.cases.actions import Actions
from spanmend.environments.file_states import files_of, workspace_of
from spanmend.environments.protocol import Live, Verdict
from spanmend.execution.replayer import CountingLive, Replayer
from spanmend.explaining.changes import Changes, apply


def replay_with(
    replayer: Replayer,
    actions: Actions,
    changes: Changes,
    ready: Live | None = None,
    before_the_check: Callable[[], object] = lambda: None,
) -> Verdict:
    """`ready` is the end of such a replay, if one was made beforehand.

    Raises DoesNotFit if the replay leaves other lines than those that are to be changed.
    """
    workspace = workspace_of(replayer.environment)
    assert workspace
    position = CountingLive(replayer, ready) if ready else replayer.start(confirming=True)
    with closing(position):
        replayer.steps_executed += len(actions) if ready else 0
        replayer.play(position, () if ready else actions, judge=False)
        files = files_of(position.live)
        files.write(apply(changes, files.read({each.path for each in changes}).get, workspace))
        before_the_check()
        return position.judge()
