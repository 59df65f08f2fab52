"""Run a session's steps once in a sandbox, to learn what they write to the project's files."""

import re
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager

from spanmend.cases.actions import Action, Observation
from spanmend.cases.case import Case, Step
from spanmend.cases.files import File, Files
from spanmend.environments.shell.commands import as_command
from spanmend.environments.shell.environment import ShellEnvironment
from spanmend.environments.shell.live import LiveShell
from spanmend.environments.shell.patched_files import PatchedFile
from spanmend.environments.shell.spec import ShellSpec
from spanmend.environments.shell.workspace import is_kept_by_a_tool
from spanmend.execution.comparison import compare_step
from spanmend.sandboxes.file_store import FileStore
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.sandboxes.scratch import scratch_folder
from spanmend.sessions.start_state import StartState

_A_CACHE = re.compile(r"/(?:\.(?:cache|vite[\w-]*|tmp)|__pycache__)(?:/|$)")


class Rehearsal:
    """Paths are relative to the workdir, and steps are counted from 0."""

    def __init__(self, live: LiveShell, start: StartState, store: FileStore) -> None:
        self._live, self._start, self._store = live, start, store
        self._writes = live.machine.watch_writes()
        self._inside = f"{live.environment.shell.workdir.rstrip('/')}/"
        self._tools = tuple(f"{tool}/" for tool in live.environment.spec.tools)
        self._now: dict[str, File | PatchedFile | None] = {}
        self.writers: dict[str, list[int]] = defaultdict(list)
        """For each path, the agent's steps that wrote it."""
        self.diverged: set[int] = set()
        self.removers: dict[str, int] = {}
        """Each file of a tool that is gone, with the step that removed it."""

    @property
    def written(self) -> set[str]:
        return {*self._now}

    def file(self, path: str) -> PatchedFile:
        if path not in self._now:
            return self._start.file(path)
        if isinstance(file := self._now[path], PatchedFile):
            return file
        if not file or file.is_folder:
            return PatchedFile(path, None)
        content = self._store.content(file)
        if stat.S_ISLNK(file.mode):
            return PatchedFile(path, b"", link=content.decode(errors="surrogateescape"))
        return PatchedFile(path, content, bool(file.mode & 0o100))

    def assume(self, file: PatchedFile) -> None:
        """Take a file to be so from now on. After the last step it need not be written."""
        self._now[file.path] = file

    def take(self, index: int, step: Step) -> bool:
        """Run one of the agent's steps, and say whether it went as it was recorded."""
        seen, fidelity = self._live.step(step.action), self._live.environment.fidelity
        written = self._writes.since_last_time(self._store)
        for path in self._follow(written):
            self.writers[path].append(index)
        for path, file in written.items():
            self.removers.pop(path, None)
            if path.startswith(self._tools) and not (file or _A_CACHE.search(path)):
                self.removers[path] = index
        self.diverged.discard(index)
        if compare_step(step, seen, fidelity, strict=False).divergence:
            self.diverged.add(index)
        return index not in self.diverged

    def see(self, action: Action) -> Observation:
        """Run an action, and do not follow what it writes."""
        return self._live.step(action)

    def do(self, action: Action) -> None:
        """Run something that is no step of the agent's."""
        self._live.pace.wait()
        self._live.machine.run(as_command(action), self._live.environment.shell)
        self._follow(self._writes.since_last_time(self._store))

    def _follow(self, written: Files) -> list[str]:
        """List the project's files that are now otherwise than before."""
        own = {
            path.removeprefix(self._inside): file
            for path, file in written.items()
            if path.startswith(self._inside) and not path.startswith(self._tools)
            if not is_kept_by_a_tool(path)
        }
        before = [*map(self.file, own)]
        self._now |= own
        return [file.path for file in before if file != self.file(file.path)]


@contextmanager
def rehearsing(case: Case, start: StartState, options: SandboxOptions) -> Iterator[Rehearsal]:
    """Nothing that it prints is kept, so it needs no redaction."""
    with scratch_folder() as folder:
        files = start.write(folder / "start.tar")
        case = case.model_copy(update={"check": None}).with_environment(files=files)
        spec = case.environment
        assert isinstance(spec, ShellSpec)
        with (
            closing(ShellEnvironment(case, spec, options)) as environment,
            closing(environment.start()) as live,
        ):
            yield Rehearsal(live, start, FileStore(folder))
