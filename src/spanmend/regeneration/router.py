"""Keep a prefix, or restart? The choice rests on the run and its check, and on no oracle."""

from contextlib import closing

from spanmend.environments.protocol import standing_of
from spanmend.execution.runner import AttemptRunner
from spanmend.execution.timeline import take_timeline
from spanmend.records.regeneration import Route, Signals

EARLY = 0.75
"""A run is restarted if its failure set in within this share of its steps."""


def route(signals: Signals) -> Route:
    against = _reason_to_restart(signals)
    return Route(
        **signals.model_dump(),
        choice="restart" if against else "keep",
        why=against or "nothing speaks against its beginning",
    )


def _reason_to_restart(signals: Signals) -> str | None:
    if signals.steps < 2:
        return "the run is too short to keep a part of"
    if signals.first_divergence == 1:
        return "its replay diverges from the first step"
    if signals.pick == 1:
        return "the model says that it went wrong at the first step"
    if (since := signals.failing_since) and since <= EARLY * signals.steps:
        return f"the check has failed in the same way since step {since}"
    return None


def failing_since(runner: AttemptRunner) -> int | None:
    timeline = runner.timeline or take_timeline(runner.replayer.start, runner.actions, judge=True)
    return timeline.failing_since


def progress_gained(runner: AttemptRunner) -> float | None:
    with closing(runner.after_prefix(0)) as position:
        if (first := standing_of(position.live).progress) is None:
            return None
        most = first
        for action in runner.actions:
            position.step(action)
            most = max(most, standing_of(position.live).progress or 0)
    return most - first
