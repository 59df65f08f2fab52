import os
import signal
import subprocess
import uuid

import pytest

from tests.helpers import SPANMEND, cli, eventually, processes_with, shell_case, write_cases


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
@pytest.mark.parametrize(
    "mode",
    [
        ["--no-prefect", "--jobs", "1"],
        ["--no-prefect", "--jobs", "2"],
        ["--jobs", "2"],
        ["--filter", "a", "--jobs", "1"],
    ],
    ids=["one-process", "workers", "prefect", "prefect-with-one-case"],
)
@pytest.mark.slow
def test_no_process_is_left(tmp_path, mode, how):
    inside, outside = uuid.uuid4().hex, uuid.uuid4().hex
    step = f"trap '' INT TERM HUP; export MARK={inside}; setsid sleep 600 & sleep 600"
    cases = write_cases(tmp_path, *(shell_case(step, id=id, timeout=900) for id in "abc"))
    (scratch := tmp_path / "scratch").mkdir()
    process = subprocess.Popen(
        [SPANMEND, "replay", cases, "--out", tmp_path / "run", *mode],
        env={**os.environ, "MARK": outside, "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        eventually(lambda: len(processes_with(inside)) >= 2 * int(mode[-1]))
        # A terminal sends Ctrl-C to the whole group; `kill -9` reaches one process.
        (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
        said = process.communicate(timeout=60)[1]
    finally:
        process.kill()
    eventually(lambda: not processes_with(inside) and not processes_with(outside), seconds=10)
    if how == signal.SIGINT:
        assert (process.returncode, "Traceback" in said) == (130, False)
    else:
        again = write_cases(tmp_path, shell_case("ls"))
        cli("replay", again, "--no-prefect", cwd=tmp_path, env={"TMPDIR": str(scratch)})
    assert list(scratch.glob("spanmend-*")) == []
