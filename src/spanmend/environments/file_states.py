"""The optional protocols of an environment whose state is files.

A file state is the start state with some files changed. It is no snapshot, so it needs no state
key and no quiet shell. Paths and content are the real ones: whoever stores them redacts them.
"""

from collections.abc import Collection
from typing import Literal, Protocol, runtime_checkable

from spanmend.cases.files import File, Files
from spanmend.environments.protocol import Environment, Live

Role = Literal["work", "test", "hook", "check", "cache", "internal"]
"""What a file is to the check.

A `hook` changes how tests are run. The `check` writes or protects its own. A `cache` is made again
if it is missing, and a tool such as git keeps its `internal` files for itself.
"""


class Workspace(Protocol):
    """What an environment knows about its files, in any state."""

    @property
    def workdir(self) -> str: ...

    @property
    def check_needs_only_files(self) -> bool:
        """If it does not, a state can be judged only by replaying the steps up to it."""

    @property
    def is_isolated(self) -> bool:
        """Whether two of its sandboxes can run at once without meeting, as on a network."""

    def role(self, path: str) -> Role: ...

    def lasting_caches(self, written: Files) -> Files:
        """Of all that a run wrote, give the caches that hold in every one of its states."""

    def content(self, file: File) -> bytes: ...

    def new_file(self, content: bytes, mode: int) -> File: ...


@runtime_checkable
class KeepingFiles(Protocol):
    """An Environment may be this too. Then its failures are explained down to lines."""

    def workspace(self) -> Workspace | None: ...

    def start_with(self, files: Files) -> Live:
        """Give a new sandbox in a file state. It is only read, written to and judged."""


@runtime_checkable
class HoldingFiles(Protocol):
    """The Lives of such an environment are this."""

    def watch_writes(self) -> None:
        """Asked of the start state, before any step."""

    def writes(self) -> Files:
        """Give what has been written since the last call, without disturbing later steps."""

    def read(self, paths: Collection[str]) -> Files: ...

    def text_of(self, path: str) -> str:
        """The path may begin at the workdir. Raises EnvironmentFailure if it cannot be read."""

    def write(self, files: Files) -> None:
        """A folder that is removed takes all that is in it along."""

    def is_at_rest(self) -> bool:
        """Whether no process lives, so that its files will stay as they are."""


def workspace_of(environment: Environment) -> Workspace | None:
    return environment.workspace() if isinstance(environment, KeepingFiles) else None


def start_with(environment: Environment, files: Files) -> Live:
    assert isinstance(environment, KeepingFiles)
    return environment.start_with(files)


def files_of(live: Live) -> HoldingFiles:
    assert isinstance(live, HoldingFiles)
    return live
