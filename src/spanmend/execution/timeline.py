"""The timeline: the check's verdict after each recorded step."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass

from spanmend.activity import counting
from spanmend.cases.actions import Actions
from spanmend.environments.protocol import Verdict
from spanmend.errors import EnvironmentFailure
from spanmend.execution.memo import Cursor
from spanmend.execution.replayer import Position


@dataclass(frozen=True)
class Timeline:
    """A timeline's verdicts go by the number of steps that have run, so 0 is the start state."""

    verdicts: Mapping[int, Verdict]
    unjudged: Mapping[int, str]
    """Why there is no verdict."""

    @property
    def passed_after(self) -> tuple[int, ...]:
        """A test runner that found no test to run has shown no success, whatever its exit code."""
        return tuple(
            n for n, each in self.verdicts.items() if each.passed and each.tests_passed != 0
        )

    @property
    def failing_since(self) -> int | None:
        """Give the step since which the check has failed as it does at the end.

        None means that it did so from the start, or that the states before are not judged.
        """
        failures = {n: (e.passed, e.reason, e.tests) for n, e in self.verdicts.items()}
        last = max((*failures, *self.unjudged))
        for step in range(last, 0, -1):
            if step - 1 not in failures or step not in failures:
                break
            if failures[step - 1] != failures[step]:
                return step
        return None


def take_timeline(start: Callable[[], Position], actions: Actions, *, judge: bool) -> Timeline:
    """Walk the recorded steps, and judge each state.

    Through a memo each step runs on a fork of its state, which the audit of snapshots relies on.
    So the walk is made even with nothing to judge.
    """
    verdicts, unjudged = {}, {}
    with ExitStack() as walk, counting("auditing, state", range(len(actions) + 1)) as states:
        position, done = None, 0
        for steps in states:
            try:
                if not isinstance(position, Cursor):  # only a cursor goes on after a verdict
                    walk.close()
                    position, done = walk.enter_context(closing(start())), 0
                for action in actions[done:steps]:
                    position.step(action)
                done = steps
                if judge:
                    verdicts[steps] = position.judge()
                else:
                    position.close()
            except EnvironmentFailure as failure:
                position, unjudged[steps] = None, str(failure)
    return Timeline(verdicts, unjudged)
