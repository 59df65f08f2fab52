"""What a container has changed, as a tar file and a list of removals.

A commit would lose parts of seconds from times, stop at 125 layers, and leave an image behind.
"""

import hashlib
import os
import tarfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from posixpath import dirname
from shlex import join

from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.docker.link import BORN
from spanmend.sandboxes.protocol import BYTES_AN_ENTRY, MAX_STATE_BYTES, OWN_SHELL
from spanmend.sandboxes.scripts import CONTROL
from spanmend.sandboxes.session import Session

_NO_STATE = ("/proc", "/sys", "/dev/pts", CONTROL)
_THE_ENGINES = (b"/etc/hosts", b"/etc/hostname", b"/etc/resolv.conf", b"/dev")
_TAR = (
    "tar -P --numeric-owner --xattrs --xattrs-include=user.* --xattrs-include=security.capability"
)
_ACL = "system.posix_acl_"
_PACK = f"--xattrs-include={_ACL}* --format=posix --no-recursion --null -T - -cf -"
_PRINT = '-printf "%y,%s,%T@,%C@ %p\\0"'
# tar would not put a file where the image has a folder.
_REMOVE = """while read -r -d '' entry; do
  [[ $entry == f* && ! -d ${entry:1} ]] || rm -rf -- "${entry:1}" || exit
done"""

_Entries = dict[bytes, bytes]
"""For each path, its kind, size and times."""


@dataclass(frozen=True)
class ContainerChanges:
    archive: Path
    digest: str
    size: int
    removals: bytes
    has_git_index: bool
    """That remembers inodes and change times, so in a fork git would see false changes."""


class Original:
    """What an untouched container holds. The engine's own diff is ten times slower than `find`,
    and misses a change that keeps a file's size and modification time."""

    def __init__(self, session: Session, mounts: Sequence[Path]) -> None:
        left_out = join(
            each for path in (*_NO_STATE, *mounts) for each in ("-o", "-samefile", str(path))
        )
        self._find = f"find / /dev /dev/shm -xdev \\( -false {left_out} \\) -prune -o"
        self._per_container = {b"/", b"/etc", *(bytes(up) for m in mounts for up in m.parents)}
        self._folders = _by_folder(_entries(session, f"{self._find} {_PRINT}") or {})

    def read_changes(self, session: Session, archive: Path) -> ContainerChanges | None:
        """None: files do not hold it all, it is too large, or the image lacks GNU find and tar."""
        if not self._folders or (touched := self._touched(session)) is None:
            return None
        folders = [path for path, facts in touched.items() if facts.startswith(b"d")]
        listing = f"xargs -0 bash -c 'find \"$@\" -mindepth 1 -maxdepth 1 {_PRINT}' _"
        if (now := _entries(session, listing, b"\0".join(folders))) is None:
            return None
        for path in now.keys() - touched.keys():
            # Some storage drivers can move a folder of the image, which touches nothing inside it.
            folder = dirname(path)
            if folder not in self._per_container and self._folders[folder].get(path) != now[path]:
                return None
        gone = sorted(path for folder in folders for path in self._folders[folder].keys() - now)
        complaints = BytesIO()
        with archive.open("wb") as file:
            command, names = f"{_TAR} {_PACK}", b"\0".join(sorted(touched))
            if session.stream(command, OWN_SHELL, names, file.write, complaints.write) != 0:
                return None
        return None if complaints.tell() else _described(archive, gone)

    def _touched(self, session: Session) -> _Entries | None:
        if (found := _entries(session, f"{self._find} -cnewer {BORN} {_PRINT}")) is None:
            return None
        found.pop(b"/dev/shm", None)
        if any(path in _THE_ENGINES or path.startswith(b"/dev/") for path in found):
            return None
        size = sum(int(facts.split(b",")[1]) + BYTES_AN_ENTRY for facts in found.values())
        return None if size > MAX_STATE_BYTES else {b"/": b"d", **found}


def apply_changes(session: Session, changes: ContainerChanges) -> None:
    unpack = f"{_TAR} --delay-directory-restore --warning=no-timestamp -xpf -"
    for command, stdin in ((f"IFS=; {_REMOVE}", changes.removals), (unpack, changes.archive)):
        said = BytesIO()
        if session.stream(command, OWN_SHELL, stdin, said.write, None) != 0:
            why = said.getvalue()[-1000:].decode(errors="replace")
            raise EnvironmentFailure(f"could not copy a state: {why}")


def _entries(session: Session, command: str, stdin: bytes | None = None) -> _Entries | None:
    listing = BytesIO()
    if session.stream(command, OWN_SHELL, stdin, listing.write, None) != 0:
        return None
    split = (entry.partition(b" ") for entry in listing.getvalue().split(b"\0")[:-1])
    return {path: facts for facts, _, path in split}


def _by_folder(entries: _Entries) -> defaultdict[bytes, _Entries]:
    folders: defaultdict[bytes, _Entries] = defaultdict(dict)
    for path in entries.keys() - {b"/"}:
        folders[dirname(path)][path] = entries[path]
    return folders


def _described(archive: Path, gone: list[bytes]) -> ContainerChanges | None:
    """None if a file has an ACL: unpacked, a folder's would pass to files that never had it."""
    digest = hashlib.sha256(ascii(gone).encode())
    removals, has_git_index = [b"g" + path for path in gone], False
    with tarfile.open(archive) as tar:
        for member in tar:
            if any(_ACL in header for header in member.pax_headers):
                return None
            file = tar.extractfile(member) if member.isreg() else None
            start = file.read(4) if file else b""
            has_git_index |= start == b"DIRC" and member.name.endswith("/index")
            rest = hashlib.file_digest(file, "sha256").digest() if file else b""  # type: ignore[call-overload]
            more = {k: v for k, v in member.pax_headers.items() if k not in ("atime", "ctime")}
            facts = {**member.get_info(), **more, "chksum": None}
            digest.update(ascii((sorted(facts.items()), start, rest)).encode())
            if not member.isdir():
                removals.append(b"f" + os.fsencode(member.name))
    listed = b"".join(entry + b"\0" for entry in removals)
    return ContainerChanges(
        archive, digest.hexdigest(), archive.stat().st_size, listed, has_git_index
    )
