"""Pull an image from its registry with skopeo, which needs no engine."""

import json
import logging
import re
import shutil
import subprocess
import tarfile
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import IO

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


def pull(name: str, folder: Path) -> tuple[str, Path]:
    """Fetch the image into an empty folder. Return its id, as Docker has it, and a tar file such as
    `docker save` writes."""
    blobs = folder / "blobs"
    argv = [
        # This confines nothing. It only ends the pull if spanmend is killed.
        *(find_bubblewrap(), "--dev-bind", "/", "/", "--die-with-parent"),
        *(_find_skopeo(), "--command-timeout", _LONGEST_PULL),
        *("copy", "--quiet", "--dest-decompress"),
        f"--src-tls-verify={str(not is_on_loopback(name)).lower()}",
        f"docker://{_TAG_BEFORE_A_DIGEST.sub('', name)}",  # skopeo refuses a name with both
        f"dir:{blobs}",  # It cannot write an image with zstd layers as an archive itself.
    ]
    _log.info("pulling %s", name)
    with subprocess.Popen(
        argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        try:
            said = _output_of(process, name, blobs)
        finally:
            process.kill()
    if process.returncode:
        raise EnvironmentFailure(f"skopeo could not pull it: {said.rpartition('msg=')[2][-1000:]}")
    _log.info("pulled %s", name)
    with (archive := folder / "image.tar").open("wb") as file:
        return _write_as_saved(blobs, file), archive


def is_on_loopback(name: str) -> bool:
    """Tell whether the image's registry is on this machine. Only such a one may lack TLS."""
    if not (found := re.match(r"(localhost|[\d.]+)(:\d+)?/", name)):
        return False
    try:
        return found[1] == "localhost" or ip_address(found[1]).is_loopback
    except ValueError:
        return False


def _write_as_saved(blobs: Path, target: IO[bytes]) -> str:
    """Return the image's id. skopeo has named each file by the digest of its content.

    The layers are those that the id names, and not the manifest's. Otherwise a registry could have
    its own files cached under the id of another image.
    """
    files = {f"sha256:{file.name}": file for file in blobs.iterdir()}
    try:
        id: str = json.loads((blobs / "manifest.json").read_bytes())["config"]["digest"]
        layers = json.loads(files[id].read_bytes())["rootfs"]["diff_ids"]
        parts = {digest: files[digest] for digest in (id, *layers)}
    except (KeyError, ValueError, TypeError):
        raise EnvironmentFailure("its layers are not those that its description names") from None
    (manifest := blobs / "manifest.json").write_text(json.dumps([{"Config": id, "Layers": layers}]))
    with tarfile.open(fileobj=target, mode="w") as saved:
        for name, file in {manifest.name: manifest, **parts}.items():
            saved.add(file, name)
            file.unlink()
    return id


def _output_of(process: subprocess.Popen[bytes], name: str, folder: Path) -> str:
    while True:
        with suppress(subprocess.TimeoutExpired):
            said, _ = process.communicate(timeout=_SECONDS_BETWEEN_PROGRESS)
            return said.decode(errors="replace").strip()
        with suppress(FileNotFoundError):  # skopeo has just renamed one of its files
            size = sum(file.stat().st_size for file in folder.iterdir())
            _log.info("pulling %s: %.0f MB so far", name, size / 1e6)
