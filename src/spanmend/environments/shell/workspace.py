"""What a shell case's files are to its check, and where their content is kept."""

import io
import re
import time
from functools import cached_property
from posixpath import join as join_path
from posixpath import normpath
from shlex import quote
from typing import TYPE_CHECKING

from spanmend.cases.clock import tells_a_fork_apart
from spanmend.cases.files import File, Files
from spanmend.environments.file_states import Role
from spanmend.environments.shell import guarded_files
from spanmend.environments.shell.check import Listing
from spanmend.environments.shell.internal_commands import run_internal
from spanmend.sandboxes.file_store import FileStore
from spanmend.sandboxes.protocol import Machine

if TYPE_CHECKING:
    from spanmend.environments.shell.environment import ShellEnvironment

_INTERNAL = re.compile(r"/\.(?:git|hg|(?:pytest|mypy|ruff)_cache|hypothesis)(?:/|$)")
_CACHE = re.compile(r"/__pycache__(?:/|$)")
_BYTECODE = re.compile(r"(.*)/__pycache__/([^./]+)\.[^/]*pyc")
# tar replaces a file by itself, but it would not put one where a folder is.
_REMOVE = """while IFS= read -r -d '' entry; do
  [[ $entry == f* && ! -d ${entry:1} ]] || printf '%s\\0' "${entry:1}"
done | xargs -0 -r rm -rf --"""


def is_kept_by_a_tool(path: str) -> bool:
    """Say whether it is a cache, or one of the files that a tool such as git keeps for itself."""
    return any(pattern.search(f"/{path}") for pattern in (_INTERNAL, _CACHE))


class ShellWorkspace:
    def __init__(self, environment: "ShellEnvironment", store: FileStore) -> None:
        check = environment.case.check
        assert check
        self._environment, self._check, self.store = environment, check, store
        self.workdir = normpath(environment.shell.workdir)
        is_a_script = environment.spec.shell == "script"  # its EXIT trap is part of its work
        reads_more = check.live or is_a_script or tells_a_fork_apart(check.command)
        self.check_needs_only_files = not reads_more
        self.is_isolated = not environment.may_reach_the_network
        self.not_before = 0.0
        """A file that is written earlier might be taken for one of which a step made a cache."""
        self._protected: Listing = {}
        # The host has them as the run left them, so their history is not known.
        self._tools = tuple(f"{tool}/" for tool in environment.spec.tools)

    def note_start_state(self, machine: Machine, protected: Listing) -> None:
        """Writes are known by their real paths, and the workdir may be a link."""
        find = f"cd {quote(self.workdir)} && pwd -P"
        self.workdir = run_internal(machine, "finding the workdir", find).removesuffix("\n")
        self._protected = protected

    def role(self, path: str) -> Role:
        if _CACHE.search(path):
            return "cache"
        if _INTERNAL.search(path) or f"{path}/".startswith(self._tools):
            return "internal"
        if path in self._of_the_check or f"{path}/".startswith("/check/"):
            return "check"
        inside = path.removeprefix(f"{self.workdir.rstrip('/')}/")
        if guarded_files.matches(inside, self._check.unprotect):
            return "work"
        if guarded_files.sets_tests_up(inside):
            return "hook"
        return "test" if guarded_files.is_a_test(inside) else "work"

    def lasting_caches(self, written: Files) -> Files:
        """Give the bytecode of the sources that no step wrote. Compiling a large project anew
        would take most of each check's time."""
        compiled = ((path, _BYTECODE.fullmatch(path)) for path, file in written.items() if file)
        return {
            path: written[path]
            for path, source in compiled
            if source and f"{source[1]}/{source[2]}.py" not in written
        }

    def content(self, file: File) -> bytes:
        return self.store.content(file)

    def new_file(self, content: bytes, mode: int) -> File:
        return File(mode, *self.store.add(io.BytesIO(content)))

    def write(self, machine: Machine, files: Files) -> None:
        entries = (
            f"{'f' if file else 'g'}{path}\0"
            for path, file in files.items()
            if not (file and (file.is_folder or _CACHE.search(path)))
        )
        listed = "".join(entries).encode(errors="surrogateescape")
        run_internal(machine, "removing files", _REMOVE, listed)
        if any(files.values()):
            with self.store.packed(files, time.time_ns()) as archive:
                run_internal(machine, "writing files", "tar -xpf - -C /", archive)

    @cached_property
    def _of_the_check(self) -> set[str]:
        patched = self._environment.patched("the check's patch", self._check.patch)
        paths = (*self._protected, *(file.path for file in patched), self._check.junit or "/check")
        return {normpath(join_path(self.workdir, path)) for path in paths}
