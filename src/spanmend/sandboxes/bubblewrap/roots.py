"""The lower layer of a machine: an image from the cache, or a skeleton around the host's /usr."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

from spanmend.base import digest_of
from spanmend.errors import EnvironmentFailure
from spanmend.files import file_digest, read_model, write_model
from spanmend.sandboxes import skopeo
from spanmend.sandboxes.bubblewrap import launch
from spanmend.sandboxes.image_archive import flatten
from spanmend.sandboxes.image_cache import cache_folder, locked
from spanmend.sandboxes.protocol import Image
from spanmend.sandboxes.scratch import remove

_AN_ID = re.compile(r"sha256:[0-9a-f]{64}")
_HOSTS = "127.0.0.1 localhost sandbox\n::1 localhost\n"
_SKELETON_FOLDERS = ("dev", "etc/alternatives", "home", "opt", "proc", "root", "run", "usr", "var")
_SKELETON_FILES = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/bash\n",
    "etc/group": "root:x:0:\n",
    "etc/hosts": _HOSTS,
}
# What an engine gives every container. Its folders keep the image's times.
_UNPACK = f"""set -e; umask 022; cd /target; tar --no-same-owner -xpf -
mkdir -p dev proc sys etc; [ -e tmp ] || mkdir -m 1777 tmp
rm -f etc/hosts etc/resolv.conf; printf '{_HOSTS}' > etc/hosts; : > etc/resolv.conf
"""


@dataclass(frozen=True)
class Root:
    path: Path
    image: Image | None


def skeleton(root: Path) -> Root:
    """The least root file system in which the host's /usr works. The umask has no say in it."""
    for name in _SKELETON_FOLDERS:
        (root / name).mkdir(parents=True)
    for name, text in _SKELETON_FILES.items():
        (root / name).write_text(text)
    for path in root.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    for name in ("tmp", "var/tmp"):
        (root / name).mkdir()
        (root / name).chmod(0o1777)
    for name in launch.LINKS_INTO_USR:
        if Path("/usr", name).exists():
            (root / name).symlink_to(f"usr/{name}")
    return Root(root, None)


def unpacked(image: str | Path) -> Root:
    """Unpack a tar file, or an image by name. An engine, if one answers, says what a name means."""
    if isinstance(image, Path):
        digest = _digest(image, image.stat().st_ctime_ns)
        return _cached(digest, partial(flatten, image, digest))
    from spanmend.sandboxes.docker.engine import Engine

    try:
        engine = Engine()
    except EnvironmentFailure:
        return _without_an_engine(image)
    with engine:
        digest = engine.image(image).digest

        def save_and_flatten(target: IO[bytes]) -> Image:
            with tempfile.NamedTemporaryFile(dir=cache_folder(), prefix=digest[7:]) as saved:
                engine.save(digest, saved)
                return flatten(Path(saved.name), digest, target)

        return _cached(digest, save_and_flatten)


def _without_an_engine(name: str) -> Root:
    try:
        return _known(name) if _AN_ID.fullmatch(name) else _pulled(name)
    except EnvironmentFailure as failure:
        raise EnvironmentFailure(
            f"the image {name} is not available: no Docker engine answers, and {failure}\n"
            "You can also start Docker, give a saved image as --image, or give --image host to "
            "run on this machine's programs instead."
        ) from None


def _known(digest: str) -> Root:
    if root := _from_the_cache(digest):
        return root
    raise EnvironmentFailure("an id cannot be pulled")


def _pulled(name: str) -> Root:
    """As on an engine, a name that was pulled once keeps its meaning."""
    key = f"name-{digest_of(name)}"
    noted, download = cache_folder() / key, cache_folder() / f"{key}.download"
    with locked(key):
        if noted.exists() and (root := _from_the_cache(noted.read_text())):
            return root
        remove(download)  # A killed run may have left it.
        download.mkdir()
        try:
            digest, archive = skopeo.pull(name, download)
            root = _cached(digest, partial(flatten, archive, digest))
        finally:
            remove(download)
        noted.write_text(digest)
    return root


@lru_cache(maxsize=256)
def _digest(archive: Path, changed: int) -> str:
    return f"sha256:{file_digest(archive)}"


def _from_the_cache(digest: str) -> Root | None:
    """image.json is written last, so a folder without it is what a killed run left."""
    folder = cache_folder() / digest.removeprefix("sha256:")
    described = folder / "image.json"
    return Root(folder / "root", read_model(described, Image)) if described.exists() else None


def _cached(digest: str, write_flat: Callable[[IO[bytes]], Image]) -> Root:
    folder = cache_folder() / digest.removeprefix("sha256:")
    with locked(folder.name):
        if found := _from_the_cache(digest):
            return found
        for left in cache_folder().glob(f"{folder.name}*"):
            remove(left)
        (root := folder / "root").mkdir(parents=True)
        try:
            with tempfile.TemporaryFile(dir=folder) as flat:
                image = write_flat(flat)
                flat.seek(0)
                launch.confined("unpack the image", ["sh", "-c", _UNPACK], root, stdin=flat)
            write_model(folder / "image.json", image)
        except BaseException:
            remove(folder)
            raise
    return Root(root, image)
