import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers import ROOT, SPANMEND


@pytest.mark.slow
def test_each_command_runs_and_prints_what_the_page_shows(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = {**os.environ, "PATH": f"{Path(SPANMEND).parent}:{os.environ['PATH']}"}
    blocks = re.findall(
        r"```(sh|text)\n(.*?)```", (ROOT / "docs/start/tutorial.md").read_text(), re.S
    )
    assert len(blocks) > 5
    printed = ""
    for language, block in blocks:
        if language == "text":
            assert " ".join(block.split()) in " ".join(printed.split())
            continue
        ran = subprocess.run(["bash", "-ec", block], cwd=tmp_path, env=env, capture_output=True)
        assert ran.returncode == 0, ran.stderr.decode()
        printed = ran.stdout.decode()
