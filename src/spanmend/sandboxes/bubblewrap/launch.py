"""bubblewrap's command lines."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.protocol import DRIVER_PATH, SandboxOptions
from spanmend.sandboxes.scripts import CONTROL

# Older versions lack overlays, or follow links out of a root that sandboxed code has written.
_OLDEST_VERSION = (0, 12)
_HOW_TO_GET_IT = "On Debian 12 or later: sudo apt-get update && sudo apt-get install bubblewrap"

_CONFINEMENT = (
    "--unshare-all --unshare-user --uid 0 --gid 0 --hostname sandbox "
    "--cap-drop ALL --cap-add CAP_DAC_OVERRIDE --cap-add CAP_FOWNER --cap-add CAP_CHOWN "
    f"--die-with-parent --new-session --clearenv --setenv PATH {DRIVER_PATH} --chdir /"
)
ROOT = "root"
LINKS_INTO_USR = ("bin", "sbin", "lib", "lib32", "lib64")


@cache
def find_bubblewrap() -> str:
    program = shutil.which("bwrap")
    if program is None:
        raise EnvironmentFailure(f"bubblewrap 0.12 or later is not installed. {_HOW_TO_GET_IT}")
    printed = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    if tuple(map(int, re.findall(r"\d+", printed))) < _OLDEST_VERSION:
        raise EnvironmentFailure(f"{printed.strip()} is older than 0.12. {_HOW_TO_GET_IT}")
    return program


def loader_changes(upper: Path, lower: Path, *, on_host: bool) -> list[Path]:
    """List what steps did to the way that programs start. Unless that is undone, they would choose
    what a check's bash really runs. No process may be alive, and no link is followed."""
    etc = upper / "etc"
    # In an image, installing a library and running ldconfig may be the very task.
    loaded = ("ld.so.preload", "ld.so.cache") if on_host else ("ld.so.preload",)
    planted = [etc] if etc.is_symlink() else [etc / name for name in loaded]
    links = [upper / name for name in LINKS_INTO_USR if on_host or (lower / name).is_symlink()]
    return [path for path in (*planted, *links) if os.path.lexists(path)]


class Overlay(NamedTuple):
    """One of a machine's file systems: its root, or the folder of a tool."""

    name: str
    """A layer keeps this one's changes in a folder of this name."""
    lower: Path
    place: str
    """The path at which the machine sees it, which is empty for the root."""


def overlays_of(root: Path, options: SandboxOptions) -> list[Overlay]:
    """A lower layer cannot be given another place, so each tool needs an overlay of its own."""
    folders = (tool for tool in options.tools if tool.is_dir() and not tool.is_symlink())
    tools = (Overlay(f"tool-{n}", each.resolve(), str(each)) for n, each in enumerate(folders))
    return [Overlay(ROOT, root.resolve(), ""), *tools]


def machine_argv(
    *,
    overlays: Sequence[Overlay],
    shared: Sequence[Path],
    upper: Path,
    work: Path,
    control: Path,
    options: SandboxOptions,
    on_host: bool,
) -> list[str]:
    """`upper`, `work` and each of the `shared` layers hold a folder for every overlay."""

    def mounting(overlay: Overlay) -> Iterator[str]:
        name = overlay.name
        for lower in (overlay.lower, *(layer / name for layer in shared)):
            yield from ("--overlay-src", str(lower))
        yield from ("--overlay", str(upper / name), str(work / name), overlay.place or "/")

    argv = [find_bubblewrap(), *_CONFINEMENT.split(), "--as-pid-1", *mounting(overlays[0])]
    # As root, a writable /proc would let a command change the host's /proc/sys.
    argv += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    argv += ["--ro-bind", str(control), CONTROL]
    # Debian reaches awk, cc and others through the links in /etc/alternatives.
    shown = ["/usr", "/etc/alternatives"] if on_host else []
    if options.allow_network:
        shown += ["/etc/resolv.conf", *(["/etc/ssl/certs"] if on_host else [])]
    for optional in shown:
        argv += ["--ro-bind-try", optional, optional]
    for place, source in options.read_only.items():
        argv += ["--ro-bind", str(source), str(place)]
    argv += [word for overlay in overlays[1:] for word in mounting(overlay)]
    for tool in options.tools:
        if tool.is_symlink():
            argv += ["--symlink", str(tool.readlink()), str(tool)]
        elif not tool.is_dir():
            argv += ["--ro-bind", str(tool), str(tool)]
    return [*argv, "--share-net"] if options.allow_network else argv


def copy_layer(source: Path, target: Path) -> None:
    """Copy an overlay's upper layer, with its whiteouts, hard links and times.

    No process may be alive that could change it.
    `cp -a` follows no link, and confining it would double the cost of a fork.
    """
    # Plain -a would drop extended attributes silently, and they mark the folders that were emptied.
    _run("copy a state", ["cp", "-a", "--preserve=xattr", "--", str(source), str(target)])


def confined(what: str, command: list[str], target: Path, stdin: IO[bytes] | None = None) -> None:
    """Run one of the host's programs where it can write to /target only. There it can read files
    of any mode, and no link leads to the host."""
    argv = [find_bubblewrap(), *_CONFINEMENT.split(), "--ro-bind", "/usr", "/usr"]
    for name in LINKS_INTO_USR:
        argv += ["--symlink", f"usr/{name}", f"/{name}"]
    argv += ["--proc", "/proc", "--remount-ro", "/proc", "--bind", str(target), "/target"]
    _run(what, [*argv, *command], stdin)


def _run(what: str, argv: list[str], stdin: IO[bytes] | None = None) -> None:
    ran = subprocess.run(argv, stdin=stdin or subprocess.DEVNULL, capture_output=True, env={})
    if ran.returncode:
        said = ran.stderr[-1000:].decode(errors="replace").strip()
        raise EnvironmentFailure(f"could not {what}: {said}")
