"""Compare the file that a step edits with what the log recorded of it, before and after."""

from collections.abc import Sequence
from contextlib import suppress

from spanmend.cases.actions import Observation, edited_path
from spanmend.cases.case import Step, text_digest
from spanmend.environments.file_states import files_of
from spanmend.environments.protocol import Live
from spanmend.errors import EnvironmentFailure


class EditedFiles:
    """Follows a replay of these steps, and notes where a file is not as recorded."""

    def __init__(self, live: Live, steps: Sequence[Step]) -> None:
        self._live, self._steps, self._taken = live, steps, 0
        self.differing: dict[int, str] = {}
        """By step, how its file differed."""

    def before_a_step(self) -> None:
        self._taken += 1
        for step in self._steps[self._taken - 1 : self._taken]:
            if path := self._differing_path(step, step.file_before):
                self.differing[self._taken] = (
                    f"before it, {path} is not as the log shows it. The start state differs, an "
                    "earlier step wrote it otherwise, or something that is no step changed it"
                )

    def after_a_step(self, seen: Observation) -> None:
        for step in () if seen.exit_code else self._steps[self._taken - 1 : self._taken]:
            if path := self._differing_path(step, step.file_after):
                how = f"after it, {path} is not as the log shows it"
                self.differing.setdefault(self._taken, how)

    def _differing_path(self, step: Step, recorded: str | None) -> str | None:
        """A missing file does not count: a change to it fails, and writing it whole mends that."""
        if recorded and (path := edited_path(step.action)):
            with suppress(EnvironmentFailure):
                return path if text_digest(files_of(self._live).text_of(path)) != recorded else None
        return None
