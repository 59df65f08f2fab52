"""Pull an image from its registry with skopeo, which needs no engine."""

import logging
import re
import shutil
import subprocess
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.bubblewrap.launch import find_bubblewrap
from spanmend.text import last_lines

_SECONDS_BETWEEN_PROGRESS = 5
_LONGEST_PULL = "2h"
_TAG_BEFORE_A_DIGEST = re.compile(r":[\w.-]+(?=@)")
_log = logging.getLogger(__name__)


def _find_skopeo() -> str:
    if program := shutil.which("skopeo"):
        return program
    raise EnvironmentFailure(
        "skopeo, which pulls images without an engine, is not installed. "
        "On Debian or Ubuntu: sudo apt-get install skopeo"
    )


def version() -> str:
    ran = subprocess.run([_find_skopeo(), "--version"], capture_output=True, text=True)
    if ran.returncode:
        raise EnvironmentFailure(f"skopeo does not start: {last_lines(ran.stderr)}")
    return ran.stdout.strip()


def pull(name: str, folder: Path) -> Path:
    """Fetch the image into an empty folder, and return it as a `docker save` archive."""
    archive = "image.tar"  # Relative, since skopeo would end a path at its first colon.
    argv = [
        # This confines nothing. It only ends the pull if spanmend is killed.
        *(find_bubblewrap(), "--dev-bind", "/", "/", "--die-with-parent", "--chdir", str(folder)),
        *(_find_skopeo(), "--command-timeout", _LONGEST_PULL, "--tmpdir", str(folder)),
        *("copy", "--quiet", "--remove-signatures"),
        f"--src-tls-verify={str(not is_on_loopback(name)).lower()}",
        f"docker://{_TAG_BEFORE_A_DIGEST.sub('', name)}",  # skopeo refuses a name with both
        f"docker-archive:{archive}",
    ]
    _log.info("pulling %s", name)
    with subprocess.Popen(
        argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        try:
            said = _output_of(process, name, folder)
        finally:
            process.kill()
    if process.returncode:
        raise EnvironmentFailure(f"skopeo could not pull it: {said.rpartition('msg=')[2][-1000:]}")
    _log.info("pulled %s", name)
    return folder / archive


def is_on_loopback(name: str) -> bool:
    """Tell whether the image's registry is on this machine. Only such a one may lack TLS."""
    if not (found := re.match(r"(localhost|[\d.]+)(:\d+)?/", name)):
        return False
    try:
        return found[1] == "localhost" or ip_address(found[1]).is_loopback
    except ValueError:
        return False


def _output_of(process: subprocess.Popen[bytes], name: str, folder: Path) -> str:
    while True:
        with suppress(subprocess.TimeoutExpired):
            said, _ = process.communicate(timeout=_SECONDS_BETWEEN_PROGRESS)
            return said.decode(errors="replace").strip()
        with suppress(FileNotFoundError):  # skopeo has just removed one of its temporary files
            size = sum(file.stat().st_size for file in folder.iterdir())
            _log.info("pulling %s: %.0f MB so far", name, size / 1e6)
