"""Read an image's tar file: a `docker save` archive, a root file system, or a Dockerfile's folder.

Nothing is unpacked here.
"""

import json
import posixpath
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.protocol import DRIVER_PATH, Image

MAX_IMAGE_BYTES = 100 * 1024**3
MAX_IMAGE_ENTRIES = 5_000_000
DOCKERFILE = "Dockerfile"
_BASH = {f"{folder[1:]}/bash" for folder in DRIVER_PATH.split(":")}
_UNREADABLE = (tarfile.TarError, EOFError, KeyError, ValueError, TypeError, AttributeError)
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_MADE_AT_BOOT = ("dev", "proc", "sys")

_Place = tuple[int, int]
"""The number of a layer, and of a member in it."""


@dataclass
class _Node:
    content: _Place | None = None
    """The member that makes it. Hard links share one."""
    children: dict[str, "_Node"] = field(default_factory=dict)


def image_of(digest: str, config: Any) -> Image:
    """From the `config` of an image's description."""
    variables = dict(each.partition("=")[::2] for each in (config or {}).get("Env") or [])
    return Image(digest=digest, env=variables, workdir=(config or {}).get("WorkingDir") or None)


def is_build_context(archive: tarfile.TarFile) -> bool:
    """Tell whether it has a Dockerfile at its top, and is no root file system.

    A context may well have a `bin` or a `usr`, and a root a Dockerfile, so bash decides.
    """
    has_dockerfile = False
    for member in archive:
        if (name := clean_name(member.name)) in _BASH:
            return False
        has_dockerfile |= name == DOCKERFILE
    return has_dockerfile


def is_a_saved_image(archive: tarfile.TarFile) -> bool:
    """Tell whether `docker save` wrote it. A root file system may have a manifest too."""
    names = {clean_name(member.name) for member in archive}
    return "manifest.json" in names and names.isdisjoint(("bin", "usr"))


def needs_building(archive: Path) -> bool:
    with suppress(OSError, *_UNREADABLE), tarfile.open(archive) as opened:
        return is_build_context(opened)
    return False  # Whatever unpacks it will say what is wrong.


def flatten(archive: Path, digest: str, target: IO[bytes]) -> Image:
    """Write the files that the last layer leaves. No name leads out, and no device is kept."""
    try:
        with tarfile.open(archive) as outer, tarfile.open(fileobj=target, mode="w|") as flat:
            config, layers = _parts(outer)
            names = _surviving_names(outer, layers)
            for place, layer, member in _members(outer, layers):
                _copy(layer, member, names.get(place, []), flat)
            return image_of(digest, config)
    except _UNREADABLE as error:
        raise EnvironmentFailure(
            "the image is no whole `docker save` archive or root file system, or has zstd layers: "
            f"{type(error).__name__}: {str(error).splitlines()[0]}"
        ) from None


def _parts(outer: tarfile.TarFile) -> tuple[Any, list[tarfile.TarInfo | None]]:
    """The config and the layers. A root file system is its own only layer, given as None."""
    members = {clean_name(member.name): member for member in outer}
    if not is_a_saved_image(outer):
        return None, [None]
    images = json.load(_opened(outer, members["manifest.json"]))
    if len(images) != 1:
        raise EnvironmentFailure(f"the archive holds {len(images)} images; save one by itself")
    description = json.load(_opened(outer, members[clean_name(images[0]["Config"])]))
    return description.get("config"), [members[clean_name(name)] for name in images[0]["Layers"]]


def _members(
    outer: tarfile.TarFile, layers: list[tarfile.TarInfo | None]
) -> Iterator[tuple[_Place, tarfile.TarFile, tarfile.TarInfo]]:
    for number, entry in enumerate(layers):
        layer = tarfile.open(fileobj=_opened(outer, entry)) if entry else outer  # noqa: SIM115
        yield from (((number, index), layer, member) for index, member in enumerate(layer))


def _surviving_names(
    outer: tarfile.TarFile, layers: list[tarfile.TarInfo | None]
) -> dict[_Place, list[str]]:
    root, size = _Node(), 0
    for count, (place, _, member) in enumerate(_members(outer, layers)):
        if (size := size + member.size) > MAX_IMAGE_BYTES or count > MAX_IMAGE_ENTRIES:
            raise EnvironmentFailure("the image holds more than 100 GiB or 5 million files")
        _apply(root, place, member)
    names: dict[_Place, list[str]] = {}
    nodes = [(name, node) for name, node in root.children.items() if name not in _MADE_AT_BOOT]
    for name, node in nodes:
        if node.content:
            names.setdefault(node.content, []).append(name)
        nodes += [(f"{name}/{part}", child) for part, child in node.children.items()]
    return names


def _apply(root: _Node, place: _Place, member: tarfile.TarInfo) -> None:
    *folders, name = clean_name(member.name).split("/")
    parent = root
    for folder in folders:
        parent = parent.children.setdefault(folder, _Node())
    if name == _OPAQUE:
        _keep_only(parent, place[0])
    elif name.startswith(_WHITEOUT):
        parent.children.pop(name.removeprefix(_WHITEOUT), None)
    elif member.islnk():
        with suppress(KeyError):  # a link to nothing in the image
            parent.children[name] = _Node(_find(root, member.linkname).content)
    elif member.isdir() and name:
        parent.children.setdefault(name, _Node()).content = place
    elif name:
        parent.children[name] = _Node(place)


def _keep_only(folder: _Node, layer: int) -> None:
    for name, child in list(folder.children.items()):
        _keep_only(child, layer)
        if not child.children and (child.content is None or child.content[0] != layer):
            del folder.children[name]


def _find(root: _Node, name: str) -> _Node:
    for part in clean_name(name).split("/"):
        root = root.children[part]
    return root


def _copy(
    layer: tarfile.TarFile, member: tarfile.TarInfo, names: list[str], flat: tarfile.TarFile
) -> None:
    if member.ischr() or member.isblk():
        return
    for number, name in enumerate(names):
        copy = tarfile.TarInfo(name)
        copy.mode, copy.mtime, copy.uid, copy.gid = (
            member.mode,
            member.mtime,
            member.uid,
            member.gid,
        )
        if number and not member.isdir():
            copy.type, copy.linkname = tarfile.LNKTYPE, names[0]
        elif member.isreg():
            copy.size = member.size
        else:
            copy.type, copy.linkname = member.type, member.linkname
        flat.addfile(copy, _opened(layer, member) if copy.isreg() else None)


def clean_name(name: str) -> str:
    return posixpath.normpath(f"/{name}").lstrip("/")


def _opened(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    if (file := archive.extractfile(member)) is None:
        raise ValueError(f"{member.name} is no file")
    return file
