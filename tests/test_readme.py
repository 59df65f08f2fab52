"""The README's commands, with spanmend installed as it says, and not from this checkout."""

import os
import re
import shutil
import subprocess

import pytest

from tests.helpers import ROOT
from tests.sessions.scripted import TESTS, Desk

UV = ROOT / ".tools/bin/uv"
PRINTS = {
    "uv tool install .": "Installed 1 executable: spanmend",
    "spanmend doctor": "spanmend is ready.",
    "spanmend explain examples/free-shipping.yaml": "Step 4 broke test_free_from_fifty.",
    "spanmend repair examples/free-shipping.yaml": "deleting it makes the check pass",
    "spanmend explain": "Step 2 broke test_double.",
    "spanmend explain examples/own-tools/logs --tools examples/own-tools/library.py": "+days: 21",
}


def commands():
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    return "".join(blocks).splitlines()


def test_each_command_is_run_here_or_says_what_it_needs():
    assert [each for each in commands() if "# needs " not in each] == list(PRINTS)


def clone(folder):
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


@pytest.mark.slow
def test_the_commands_print_their_findings(tmp_path, monkeypatch):
    source, locked = clone(tmp_path / "clone"), tmp_path / "constraints.txt"
    export = [UV, "export", "--frozen", "--no-hashes", "--no-dev", "--no-emit-project", "-qo"]
    subprocess.run([*export, locked], cwd=source, check=True)
    # The cache from which this checkout was installed, so that nothing is downloaded again.
    cache = subprocess.check_output(["env", "-u", "XDG_CACHE_HOME", UV, "cache", "dir"], text=True)
    env = {
        "PATH": f"{tmp_path}/bin:{UV.parent}:{os.environ['PATH']}",
        "UV_CACHE_DIR": cache.strip(),
        "UV_CONSTRAINT": str(locked),
        "UV_TOOL_DIR": str(tmp_path / "tools"),
        "UV_TOOL_BIN_DIR": str(tmp_path / "bin"),
    }

    def type_in(command, folder):
        ran = subprocess.run(
            ["bash", "-c", command],
            cwd=folder,
            env=os.environ | env,
            capture_output=True,
            text=True,
        )
        assert ran.returncode == 0, ran.stderr
        assert PRINTS[command] in " ".join((ran.stdout + ran.stderr).split())

    install, *others = PRINTS
    type_in(install, source)
    shutil.copytree(source / "examples", tmp_path / "elsewhere/examples")
    shutil.rmtree(source)
    desk = Desk(tmp_path, "claude", monkeypatch)
    desk.begin().run(TESTS)
    desk.edit("lib.py", "RATE = 2", "RATE = 3")
    for command in others:
        type_in(command, tmp_path / "elsewhere" if "examples/" in command else desk.root)
