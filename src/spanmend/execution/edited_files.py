"""Compare the file that a step edits with what the log recorded of it, before and after."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from spanmend.cases.actions import Observation, edited_path
from spanmend.cases.case import Step, text_digest
from spanmend.environments.file_states import files_of
from spanmend.environments.protocol import Live
from spanmend.errors import EnvironmentFailure


class EditedFiles:
    """Follows a replay of these steps, and notes where a file is not as recorded."""

    def __init__(self, live: Live, steps: Sequence[Step]) -> None:
        self._live, self._steps, self._number = live, iter(steps), 0
        self.differing: dict[int, str] = {}
        """By step, how its file differed."""

    def around(self, take_step: Callable[[], Observation]) -> Observation:
        self._number += 1
        if not (recorded := next(self._steps, None)) or not (path := edited_path(recorded.action)):
            return take_step()
        if self._differs(path, recorded.file_before):
            self.differing[self._number] = (
                f"before it, {path} is not as the log shows it. The start state differs, "
                "or something that is no step changed the file"
            )
        if not (seen := take_step()).exit_code and self._differs(path, recorded.file_after):
            self.differing.setdefault(self._number, f"after it, {path} is not as the log shows it")
        return seen

    def _differs(self, path: str, recorded: str | None) -> bool:
        """A file that cannot be read does not count: an edit of it fails if it must."""
        with suppress(EnvironmentFailure):
            return bool(recorded and text_digest(files_of(self._live).text_of(path)) != recorded)
        return False
