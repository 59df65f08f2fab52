"""Repair or restart? The rules are fixed, and were fitted to no data."""

from contextlib import closing

from spanmend.environments.protocol import standing_of
from spanmend.execution.runner import AttemptRunner
from spanmend.records.regeneration import Route, Signals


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
    if signals.progress_gained is not None and signals.progress_gained <= 0:
        return "the environment never reported any progress"
    return None


def progress_gained(runner: AttemptRunner) -> float | None:
    with closing(runner.after_prefix(0)) as position:
        if (first := standing_of(position.live).progress) is None:
            return None
        most = first
        for action in runner.actions:
            position.step(action)
            most = max(most, standing_of(position.live).progress or 0)
    return most - first
