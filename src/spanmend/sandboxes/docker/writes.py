"""What a container has written, from a listing of its files before and after.

The listing runs in a shell of its own, so a persistent shell and its jobs notice nothing.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from shlex import join

from spanmend.cases.files import Files
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.docker.engine import failing_as
from spanmend.sandboxes.file_store import FileStore
from spanmend.sandboxes.protocol import OWN_SHELL
from spanmend.sandboxes.session import Session

_FAILED = "the container's files could not be read"
_PRINT = r"-type d -printf 'd%m %p\0' -o ! -type s -printf '%n,%m,%i,%C@,%s %p\0'"


class ContainerWrites:
    def __init__(self, session: Session, mounts: Sequence[Path]) -> None:
        left_out = (("-o", "-samefile", str(path)) for path in ("/proc", "/sys", "/dev", *mounts))
        pruned = join(word for words in left_out for word in words)
        self._find = rf"find / -mindepth 1 -ignore_readdir_race \( -false {pruned} \) -prune -o"
        self._session = session
        self._known = self._listing()

    def since_last_time(self, store: FileStore) -> Files:
        known, self._known = self._known, self._listing()
        changed = {_path(entry) for entry in known ^ self._known}
        with failing_as(_FAILED):
            files = store.fetch(self._session, sorted(changed)) if changed else {}
        linked = {_path(each) for each in self._known - known if not each.startswith((b"d", b"1,"))}
        return {p: f and replace(f, has_other_names=p in linked) for p, f in files.items()}

    def _listing(self) -> set[bytes]:
        listing, complaints = BytesIO(), BytesIO()
        command = f"{self._find} {_PRINT}"
        with failing_as(_FAILED):
            self._session.stream(command, OWN_SHELL, None, listing.write, complaints.write)
        if not listing.tell():
            raise EnvironmentFailure("the image lacks GNU find, by which its files are listed")
        return set(listing.getvalue().split(b"\0")[:-1])


def _path(entry: bytes) -> str:
    return os.fsdecode(entry.partition(b" ")[2])
