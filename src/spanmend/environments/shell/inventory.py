"""What a workdir holds, to tell two end states apart without keeping either."""

import base64
import gzip
import hashlib
import re
import tarfile
import zipfile
from collections.abc import Iterator
from io import BytesIO
from shlex import quote

from spanmend.environments.protocol import Inventory
from spanmend.environments.shell.internal_commands import run_internal
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.protocol import Machine

MOST_PATHS = 50_000
MOST_BYTES = 256 * 1024**2
_SMALL_ARCHIVE = 1024**2
_MOST_UNPACKED = 16 * 1024**2
_ZIPS = (".zip", ".whl", ".jar")
_ARCHIVES = (".tar", ".tgz", ".gz", *_ZIPS)
_DIGEST = 64
_ENTRY = re.compile(r"(\w) (\d+) (\d+) (.+)", re.DOTALL)
# These hold times and inodes, or follow from the order of tests, so no two replays agree on them.
_NOISE = "-name .git -o -name __pycache__ -o -name .pytest_cache"
_WALK = rf"find . -xdev -mindepth 1 \( {_NOISE} \) -prune -o"
_LIST = rf"{_WALK} -printf '%y %m %s %P\0%l\0' | head -z -n {2 * MOST_PATHS + 2}"
_HASH = f"{_WALK} -type f -size +0 -exec sha256sum -z {{}} +"
_FETCH = "tar --hard-dereference --no-recursion --null -T - -cf - | base64"


def take_inventory(machine: Machine, workdir: str) -> Inventory | None:
    """None if it is too large to read quickly. Links are not followed, and times do not count."""

    def inside(command: str, stdin: bytes | None = None) -> str:
        enter = f"set -o pipefail; [[ -d {quote(workdir)} ]] || exit 0; cd {quote(workdir)}"
        return run_internal(machine, "reading the workdir", f"{enter} && {command}", stdin)

    kinds, sizes = _listed(inside(_LIST))
    if len(kinds) > MOST_PATHS or sum(sizes.values()) > MOST_BYTES:
        return None
    lines = inside(_HASH).split("\0")[:-1] if any(sizes.values()) else []
    digests = {line[_DIGEST:].removeprefix("  ./"): line[:_DIGEST] for line in lines}
    # An archive holds its members' times, so the same step makes other bytes a second later.
    if small := [p for p, size in sizes.items() if p.endswith(_ARCHIVES) and size < _SMALL_ARCHIVE]:
        digests.update(_by_content(inside(_FETCH, "\0".join(f"./{p}" for p in small).encode())))
    return {path: f"{kind} {digests.get(path, '')}" for path, kind in kinds.items()}


def _listed(listing: str) -> tuple[dict[str, str], dict[str, int]]:
    """Each path's kind, mode and target, and each plain file's size."""
    kinds, sizes, fields = {}, {}, listing.split("\0")
    for entry, target in zip(fields[::2], fields[1::2], strict=False):
        if not (found := _ENTRY.fullmatch(entry)):
            raise EnvironmentFailure("listing the workdir gave something else")
        kind, mode, size, path = found.groups()
        kinds[f"{path}/" if kind == "d" else path] = f"{kind} {mode} {target}"
        if kind == "f":
            sizes[path] = int(size)
    return kinds, sizes


def _by_content(fetched: str) -> Iterator[tuple[str, str]]:
    """One that cannot be read as an archive is left out, so its bytes count."""
    try:
        with tarfile.open(fileobj=BytesIO(base64.b64decode(fetched)), mode="r:") as archives:
            for member in archives:
                file = archives.extractfile(member) if member.isreg() else None
                if file and (content := _content(member.name, file.read())) is not None:
                    yield member.name.removeprefix("./"), _sha256(ascii(content).encode())
    except (tarfile.TarError, ValueError) as error:
        raise EnvironmentFailure(f"fetching the workdir's archives failed: {error}") from None


def _content(name: str, data: bytes) -> object:
    """It is only read in memory, and only so far."""
    try:
        if name.endswith(_ZIPS):
            listed = zipfile.ZipFile(BytesIO(data)).infolist()
            return sorted((m.filename, m.external_attr, m.file_size, m.CRC) for m in listed)
        if not name.endswith(".tar"):
            data = gzip.GzipFile(fileobj=BytesIO(data)).read(_MOST_UNPACKED + 1)
        if len(data) > _MOST_UNPACKED:
            return None
        return _members(data) if name.endswith((".tar", ".tgz", ".tar.gz")) else _sha256(data)
    except Exception:  # a step wrote it, and these readers fail in a dozen ways on a damaged one
        return None


def _members(tar: bytes) -> object:
    with tarfile.open(fileobj=BytesIO(tar), mode="r:") as archive:
        return sorted(
            (
                m.name,
                m.type,
                m.mode,
                m.linkname,
                _sha256(tar[m.offset_data : m.offset_data + m.size]),
            )
            for m in archive
        )


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
