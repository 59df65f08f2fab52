"""The operator's `--python`, and the folders that a sandbox must show for it to run."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from spanmend.base import Model
from spanmend.errors import EnvironmentFailure
from spanmend.files import link_chain, outermost

_SECONDS_TO_ANSWER = 60
# It finds the library, and does not import it: this is the one thing that runs outside a sandbox.
_QUESTION = """
import sys
if sys.version_info < (3, 9):
    sys.exit("it is older than Python 3.9")
import importlib.metadata, importlib.util, json, platform, urllib.parse
folders = [sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix] + sys.path
for package in importlib.metadata.distributions():
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    if origin.get("dir_info", {}).get("editable"):
        folders.append(urllib.parse.unquote(urllib.parse.urlparse(origin["url"]).path))
print("\\n" + json.dumps({
    "program": sys.executable,
    "version": platform.python_version(),
    "folders": folders,
    "has_library": all(map(importlib.util.find_spec, sys.argv[1:])),
}))
"""


class Interpreter(Model):
    program: Path
    version: str
    folders: tuple[Path, ...]
    has_library: bool

    def mounts(self) -> tuple[Path, ...]:
        folders = {each for path in self.folders if path.exists() for each in _spellings(path)}
        for folder in folders:
            require_narrow(folder, f"--python {self.program}")
        # A link on the way to the program, such as one in ~/.local/bin, is shown by itself.
        links = {link.parent.resolve() / link.name for link in link_chain(self.program)}
        return outermost(folders | links)


@cache
def ask(python: Path, *library: str) -> Interpreter:
    command = [str(python), "-I", "-c", _QUESTION, *library]
    try:
        ran = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS_TO_ANSWER
        )
        return Interpreter.model_validate_json(ran.stdout.strip().rpartition(b"\n")[2])
    except OSError as error:
        why = error.strerror or str(error)
    except subprocess.TimeoutExpired:
        why = f"it gave no answer in {_SECONDS_TO_ANSWER} s"
    except ValidationError:
        why = ran.stderr[-300:].decode(errors="replace").strip() or "it is no Python"
    raise EnvironmentFailure(
        f"--python {python} cannot be used: {why}. Give the path of a Python, as in VENV/bin/python"
    )


def require_narrow(folder: Path, asker: str) -> None:
    """The agent's code can read whatever is shown, and other sandboxes live in TMPDIR."""
    for private in (Path.home(), Path(tempfile.gettempdir())):
        if private.resolve().is_relative_to(folder.resolve()):
            raise EnvironmentFailure(
                f"{asker} needs {folder}, which would show the sandbox all of {private}. "
                "Install it in a folder of its own"
            )


def _spellings(path: Path) -> tuple[Path, Path]:
    return path.absolute(), path.resolve()
