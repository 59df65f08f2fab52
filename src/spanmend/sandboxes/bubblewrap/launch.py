"""bubblewrap's command lines."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.scratch import remove

# Older versions lack overlays, or follow links out of a root that sandboxed code has written.
_OLDEST_VERSION = (0, 12)
_HOW_TO_GET_IT = "On Debian 12 or later: sudo apt-get update && sudo apt-get install bubblewrap"

_CONFINEMENT = (
    "--unshare-all --unshare-user --uid 0 --gid 0 --hostname sandbox "
    "--cap-drop ALL --cap-add CAP_DAC_OVERRIDE --cap-add CAP_FOWNER --cap-add CAP_CHOWN "
    "--die-with-parent --new-session --clearenv --chdir /"
)
_LINKS_INTO_USR = ("bin", "sbin", "lib", "lib32", "lib64")
_NETWORK_FILES = ("/etc/resolv.conf", "/etc/ssl/certs")
_SKELETON_FOLDERS = ("dev", "etc/alternatives", "home", "opt", "proc", "root", "run", "usr", "var")
_SKELETON_FILES = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/bash\n",
    "etc/group": "root:x:0:\n",
    "etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
}
CONTROL = "/dev/.spanmend"
"""Where a machine sees its control folder. /dev is no part of a snapshot, so it leaves no trace."""


@cache
def find_bubblewrap() -> str:
    program = shutil.which("bwrap")
    if program is None:
        raise EnvironmentFailure(
            f"shell cases need bubblewrap 0.12 or later, and it is not installed. {_HOW_TO_GET_IT}"
        )
    printed = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    if tuple(map(int, re.findall(r"\d+", printed))) < _OLDEST_VERSION:
        raise EnvironmentFailure(
            f"shell cases need bubblewrap 0.12 or later, not {printed.strip()!r}. {_HOW_TO_GET_IT}"
        )
    return program


def make_skeleton(root: Path) -> None:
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
    for name in _LINKS_INTO_USR:
        if Path("/usr", name).exists():
            (root / name).symlink_to(f"usr/{name}")


def reset_loader(upper: Path) -> None:
    """Undo whatever steps did to the way that programs start, or they would choose what a check's
    bash really runs. No process may be alive, and no link is followed."""
    etc = upper / "etc"
    planted = [etc] if etc.is_symlink() else [etc / "ld.so.preload", etc / "ld.so.cache"]
    for path in (*planted, *(upper / name for name in _LINKS_INTO_USR)):
        if os.path.lexists(path):
            remove(path)


def machine_argv(
    *, lower: Path, upper: Path, work: Path, control: Path, network: bool, mounts: Iterable[Path]
) -> list[str]:
    argv = [find_bubblewrap(), *_CONFINEMENT.split(), "--as-pid-1"]
    argv += ["--overlay-src", str(lower), "--overlay", str(upper), str(work), "/"]
    # As root, a writable /proc would let a command change the host's /proc/sys.
    argv += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    argv += ["--ro-bind", str(control), CONTROL, "--ro-bind", "/usr", "/usr"]
    # Debian reaches awk, cc and others through the links in /etc/alternatives.
    for optional in ("/etc/alternatives", *(_NETWORK_FILES if network else ())):
        argv += ["--ro-bind-try", optional, optional]
    for mount in mounts:
        argv += ["--ro-bind", str(mount), str(mount)]
    return [*argv, "--share-net"] if network else argv


def copy_layer(source: Path, target: Path) -> None:
    """Copy an overlay's upper layer, with its whiteouts, hard links and times.

    The copy runs confined: there it can read files of any mode, and no link leads to the host.
    """
    target.mkdir()
    argv = [find_bubblewrap(), *_CONFINEMENT.split(), "--ro-bind", "/usr", "/usr"]
    for name in _LINKS_INTO_USR:
        argv += ["--symlink", f"usr/{name}", f"/{name}"]
    argv += ["--proc", "/proc", "--remount-ro", "/proc"]
    argv += ["--ro-bind", str(source), "/source", "--bind", str(target), "/target"]
    # Plain -a would drop extended attributes silently, and they mark the folders that were emptied.
    argv += ["/usr/bin/cp", "-a", "--preserve=xattr", "/source/.", "/target"]
    copied = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env={})
    if copied.returncode:
        raise EnvironmentFailure(
            f"could not copy a state: {copied.stderr.decode(errors='replace')}"
        )
