"""A run's files through time, from what each of its steps wrote."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from posixpath import join, relpath

from spanmend.cases.files import File, Files
from spanmend.environments.file_states import Workspace


class History:
    def __init__(
        self,
        writes: Sequence[Files],
        workspace: Workspace,
        read_start: Callable[[Collection[str]], Files],
    ) -> None:
        self.writes, self.workspace, self.steps = writes, workspace, len(writes)
        self.versions: dict[str, list[tuple[int, File | None]]] = defaultdict(list)
        """For each path that was written, every step that did so, and what that left."""
        for step, written in enumerate(writes, 1):
            for path, file in written.items():
                self.versions[path].append((step, file))
        self.versions = dict(self.versions)
        self._read_start = read_start
        self._start: dict[str, File | None] = {}

    def after(self, step: int) -> Files:
        """Give all that the steps up to this one wrote."""
        return {path: file for written in self.writes[:step] for path, file in written.items()}

    def steps_that_wrote(self) -> tuple[int, ...]:
        """A cache does not count, nor does what a tool such as git keeps for itself."""
        counted = (p for p in self.versions if self.workspace.role(p) not in ("cache", "internal"))
        return (*sorted({step for path in counted for step, _ in self.versions[path]}),)

    def file(self, path: str, step: int) -> File | None:
        """Give a file as it was after a step. 0 is the start state."""
        versions = self.versions.get(path, ())
        if written := bisect_right(versions, step, key=lambda version: version[0]):
            return versions[written - 1][1]
        self.read_start([path])
        return self._start[path]

    def read_start(self, paths: Collection[str]) -> None:
        """Each reading takes a sandbox, so name together all the paths that will be asked for."""
        if unknown := [path for path in paths if path not in self._start]:
            self._start |= self._read_start(unknown)

    def relative(self, path: str) -> str:
        """Give a path as a patch has it, which climbs out of the workdir if it must."""
        return relpath(join(self.workspace.workdir, path), self.workspace.workdir)

    def shown(self, path: str) -> str:
        """Give a path relative to the workdir, if it lies there."""
        return path.removeprefix(f"{self.workspace.workdir.rstrip('/')}/")
