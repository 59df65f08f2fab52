"""The states that a failed run is compared with: its earlier ones, the reference, and donors."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property

from spanmend.cases.actions import Actions
from spanmend.cases.case import Case
from spanmend.cases.files import Files
from spanmend.environments.file_states import files_of
from spanmend.execution.states import States
from spanmend.explaining.changes import Target
from spanmend.proposers.protocol import Donor

_MOST_DONORS = 3


class Targets:
    def __init__(
        self, case: Case, states: States, reference: Actions, donors: Sequence[Donor]
    ) -> None:
        self._states, self._donors = states, donors[:_MOST_DONORS]
        self._actions = reference
        self._is_the_solution = bool(case.check and case.check.solved_by_reference)
        self._may_be_a_part = bool(case.reference) and not self._is_the_solution
        self._replayed: dict[str, Target] = {}

    @property
    def files_of_the_reference(self) -> Files:
        return self.reference.files if self.reference else {}

    def earlier(self, step: int) -> Target:
        return Target("earlier_state", self._states.history.after(step), step)

    def others(self) -> Iterator[Target]:
        """Each is executed only once it is asked for."""
        yield from filter(None, [self.reference])
        if self.reference and self._may_be_a_part:
            yield self._reference_at_the_end
        for donor in self._donors:
            if donor.id not in self._replayed:
                files = self._left_by(donor.actions, {})
                self._replayed[donor.id] = Target("donor", files, name=donor.id)
            yield self._replayed[donor.id]

    @cached_property
    def reference(self) -> Target | None:
        if not self._actions:
            return None
        files = self._left_by(self._actions, {})
        return Target("reference", files, may_change_tests=self._is_the_solution)

    @cached_property
    def _reference_at_the_end(self) -> Target:
        """Commands that only finish the job need the agent's work to be there."""
        history = self._states.history
        return Target("reference", self._left_by(self._actions, history.after(history.steps)))

    def _left_by(self, actions: Actions, before: Files) -> Files:
        with closing(self._states.replayer.start()) as position:
            (files := files_of(position.live)).watch_writes()
            files.write(before)
            for action in actions:
                position.step(action)
            return files.writes()
