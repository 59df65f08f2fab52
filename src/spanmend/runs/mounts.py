"""A digest of each host folder that the sandbox shows. A check may live there, and may change."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from spanmend.base import digest_of
from spanmend.files import file_digest, is_litter
from spanmend.runs.staging import STAGING
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.text import without_home

_LARGEST_READ = 1024**2


def describe_mounts(options: SandboxOptions) -> dict[str, str]:
    """Digest each mount, by its path. The interpreter of `--python` is known by its path alone."""
    described = {without_home(str(mount)): _digest(mount) for mount in options.mounts}
    return described | ({"--python": without_home(str(options.python))} if options.python else {})


def changed_since(mount: Path, moment: datetime) -> bool:
    """Tell a change by file times, since a run of the first release has no digests."""
    return any(path.lstat().st_mtime > moment.timestamp() for path, _ in _files(mount))


def _digest(mount: Path) -> str:
    return digest_of({os.fspath(p.relative_to(mount)): content for p, content in _files(mount)})


def _files(mount: Path) -> Iterator[tuple[Path, str]]:
    """Bytecode and run folders have no say, since they change as the mount is used."""
    for folder, folders, files in os.walk(mount):
        folders[:] = [name for name in folders if not _changes_by_itself(Path(folder, name))]
        for path in (Path(folder, name) for name in (*folders, *files)):
            with suppress(OSError):  # no step can read it either
                if not is_litter(path) and (content := _content(path)):
                    yield path, content


def _changes_by_itself(folder: Path) -> bool:
    marks = (folder / "run.json", folder / STAGING)
    return folder.name == "__pycache__" or any(map(os.path.exists, marks))


def _content(path: Path) -> str | None:
    """A large file is known by its size and time, or a mounted toolchain would take minutes."""
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        return os.fspath(path.readlink())
    if not stat.S_ISREG(status.st_mode):
        return None
    if status.st_size > _LARGEST_READ:
        return f"{status.st_mode} {status.st_size} {status.st_mtime_ns}"
    return f"{status.st_mode} {file_digest(path)}"
