import os
import pty
import re
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.helpers import SPANMEND, eventually, shell_case, write_cases

pytestmark = pytest.mark.slow


@contextmanager
def running(folder, *arguments, stderr):
    command = [SPANMEND, *arguments, "--no-prefect", "--out", folder / "run"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)


def first_estimate(folder, *arguments):
    with (said := folder / "said").open("w") as file, running(folder, *arguments, stderr=file):
        eventually(lambda: " left" in said.read_text(), seconds=40)
    return next(line for line in said.read_text().splitlines() if " left" in line)


def test_a_long_case_writes_an_estimate_to_a_file_in_its_first_seconds(tmp_path):
    cases = write_cases(tmp_path, shell_case(*["sleep 0.5"] * 500, id="long", check="false"))
    line = first_estimate(tmp_path, "repair", cases)
    assert re.match(r"\[0:\d+\] case long: replaying, step \d+ of 500, about \d+ min left", line)


def test_a_batch_says_how_long_its_cases_will_take(tmp_path):
    cases = (shell_case("sleep 1", id=f"case-{number}") for number in range(200))
    line = first_estimate(tmp_path, "replay", write_cases(tmp_path, *cases), "--jobs", "2")
    assert re.match(r"\[0:\d+\] \d+ of 200 cases done, about \d+ min left", line)


def test_short_work_prints_nothing(tmp_path):
    cases = write_cases(tmp_path, shell_case("sleep 1", "sleep 1"))
    with running(tmp_path, "replay", cases, stderr=subprocess.PIPE) as process:
        assert (process.communicate()[1], process.returncode) == (b"", 0)


def test_a_terminal_shows_the_same_beside_a_bar(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    cases = write_cases(tmp_path, shell_case(*["sleep 0.5"] * 100, id="[red]long"))
    (ours, theirs), shown = pty.openpty(), b""
    with running(tmp_path, "replay", cases, stderr=theirs):
        os.close(theirs)
        while b"s left" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert b"[red]long: replaying, step" in shown
