"""Compare the file that a step edits with what the log recorded of it, before and after."""

from collections.abc import Callable, Sequence
from posixpath import join, normpath

from spanmend.cases.actions import Observation, edited_path
from spanmend.cases.case import Step, text_digest
from spanmend.environments.file_states import Workspace, files_of
from spanmend.environments.protocol import Live
from spanmend.errors import EnvironmentFailure


class EditedFiles:
    """Follows a replay of these steps, and notes where a file is not as recorded."""

    def __init__(self, live: Live, workspace: Workspace | None, steps: Sequence[Step]) -> None:
        self._live, self._workspace, self._steps = live, workspace, iter(steps)
        self._number = 0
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
        """A link, or a file that cannot be read, does not count: an edit of it fails if it must."""
        if not (recorded and self._workspace):
            return False
        path = normpath(join(self._workspace.workdir, path))
        try:
            file = files_of(self._live).read([path]).get(path)
            if file is None or not file.is_plain:
                return False
            return text_digest(self._workspace.content(file).decode(errors="replace")) != recorded
        except EnvironmentFailure:
            return False
