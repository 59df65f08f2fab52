"""The straight replay that will confirm an explanation, made on an idle core beside the first.

It keeps the first one's pace, some seconds behind. So what its steps write of the time is not what
the first one's wrote, and a change that fits only that is not confirmed.
"""

import time
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

from spanmend.cases.actions import Actions, Observation
from spanmend.cases.case import Step
from spanmend.environments.file_states import files_of
from spanmend.environments.protocol import Environment, Live
from spanmend.errors import EnvironmentFailure
from spanmend.execution.idle_cores import Begun, IdleCores
from spanmend.sandboxes.abandoning import pause

_BEHIND, _LEAST_BEHIND = 3, 1.02
"""In seconds. A run that takes less than the first gets no second replay ahead of need."""


class _Led(NamedTuple):
    ended: float
    exit_code: int | None


class SecondReplay:
    def __init__(self, environment: Environment, actions: Actions, cores: IdleCores) -> None:
        self._environment, self._actions, self._cores = environment, actions, cores
        self._led: list[_Led] = []
        self._begun: Begun[Live | None] | None = None

    def lead(self, seen: Observation) -> None:
        """The first replay calls this after each of its steps."""
        self._led.append(_Led(time.monotonic(), seen.exit_code))
        if len(self._led) == 1:
            self._begun = self._cores.begin(self._follow)
        if self._begun and self._is_over() and self._led[-1].ended < self._led[0].ended + _BEHIND:
            self.abandon()

    def take(self) -> Live | None:
        """Give its end state, and only once. None means that the caller must replay the steps."""
        begun, self._begun = self._begun, None
        with suppress(CancelledError, EnvironmentFailure):
            return begun.future.result() if begun else None
        return None

    def abandon(self) -> None:
        if self._begun:
            self._begun.abandon()
            self._begun.future.add_done_callback(_close)
            self._begun = None

    def may_have_disturbed(self, recorded: Sequence[Step]) -> bool:
        """Say whether a step of the first ended otherwise than recorded, once this had begun."""
        return any(
            step.exit_code not in (None, led.exit_code) and led.ended > self._led[0].ended + _BEHIND
            for step, led in zip(recorded, self._led, strict=False)
        )

    def wait(self) -> None:
        """Return once it has come to its end, and no longer runs beside anything."""
        wait([self._begun.future] if self._begun else [])

    def keep_if_like(self, alone: Sequence[Observation]) -> None:
        """It has kept step with a replay in company, which must have been like one made alone."""
        if [each.exit_code for each in alone] != [led.exit_code for led in self._led]:
            self.abandon()

    def _is_over(self) -> bool:
        return len(self._led) == len(self._actions)

    def _follow(self) -> Live | None:
        pause(self._led[0].ended + _BEHIND - time.monotonic())
        with ExitStack() as unless_kept:
            live = unless_kept.enter_context(closing(self._environment.start(confirming=True)))
            for index, action in enumerate(self._actions):
                if index:
                    pause(self._led[index - 1].ended + _BEHIND - time.monotonic())
                if not self._keeps_step(index, live.step(action)):
                    return None
            if not files_of(live).is_at_rest():  # a process might yet undo the change
                return None
            unless_kept.pop_all()
        return live

    def _keeps_step(self, index: int, seen: Observation) -> bool:
        """Another exit code than the first had may come of running beside it."""
        if index >= len(self._led):
            return False
        led = self._led[index]
        return time.monotonic() >= led.ended + _LEAST_BEHIND and seen.exit_code == led.exit_code


def _close(followed: Future[Live | None]) -> None:
    with suppress(CancelledError, EnvironmentFailure):
        if live := followed.result():
            live.close()
