import os
import subprocess
import sys
import tempfile
import threading
from contextlib import closing

import pytest

from spanmend.sandboxes import scratch
from spanmend.sandboxes.bubblewrap.launch import find_bubblewrap
from spanmend.sandboxes.bubblewrap.link import _DRIVER
from spanmend.sandboxes.bubblewrap.sandbox import Bubblewrap
from spanmend.sandboxes.protocol import SandboxOptions, Shell
from spanmend.sandboxes.scripts import CONTROL
from tests.helpers import cli, eventually, shell_case, write_cases
from tests.sandboxes.test_contract import FRESH


@pytest.mark.slow
def test_closing_removes_whatever_the_steps_made():
    with closing(Bubblewrap(SandboxOptions())) as sandbox, closing(sandbox.boot()) as machine:
        deep = "/".join("d" * 2500)
        assert machine.run(f"mkdir -p {deep} a/b; chmod 0 a/b a", FRESH).exit_code == 0
        assert machine.state_key() is None
    assert not sandbox.scratch.path.exists()


def test_sweep_removes_abandoned_folders_only(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    abandon = "from spanmend.sandboxes.scratch import Scratch; Scratch().new_folder()"
    subprocess.run([sys.executable, "-c", abandon], env={"TMPDIR": tmp_path}, check=True)
    (notes := tmp_path / "spanmend-sandbox-notes").mkdir()
    with closing(scratch.Scratch()) as held:
        assert len(list(tmp_path.iterdir())) == 3
        scratch.sweep()
        assert set(tmp_path.iterdir()) == {held.path, notes}


def test_a_removal_that_is_cut_short_is_taken_up_by_a_sweep_that_no_run_waits_for(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    abandoned, remove, go_on = scratch.Scratch(), scratch.remove, threading.Event()
    abandoned.new_folder(), abandoned.new_folder()

    def interrupted(path):
        remove(path)
        raise KeyboardInterrupt

    monkeypatch.setattr(scratch, "remove", interrupted)
    with pytest.raises(KeyboardInterrupt):
        abandoned.close()
    os.close(abandoned._lock)  # as the end of its process would
    monkeypatch.setattr(scratch, "remove", lambda path: go_on.wait() and remove(path))
    scratch.sweep()
    assert abandoned.path.exists()
    go_on.set()
    eventually(lambda: not abandoned.path.exists())


def test_without_a_sandbox_nothing_runs(tmp_path):
    cases = write_cases(tmp_path, shell_case(f"/usr/bin/touch {tmp_path}/ran"))
    neither = {"PATH": "/nowhere", "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    ran = cli("replay", cases, "--no-prefect", "--out", tmp_path / "run", env=neither)
    assert ran.returncode == 2
    assert "apt-get install bubblewrap" in ran.stderr
    assert "start Docker" in ran.stderr
    assert list(tmp_path.iterdir()) == [cases]


IMPORT = "python3 -c 'import m'"
AS_T, LAST_BYTECODE = "touch -r t m.py", "touch __pycache__/*"
ADD = "git init -q; echo a > f; git add f"
WHOLE_SECOND = "touch -d @$(date +%s) a"
SETTLE = "find .git -exec touch -d 2020-01-01 {} +"


@pytest.mark.parametrize(
    "one, other, alike",
    [
        (["touch a b", "touch a", "touch b"], ["touch a b", "touch b", "touch a", "touch b"], True),
        (["touch a b", "touch a", "touch b"], ["touch a b", "touch b", "touch a"], False),
        (["touch a", "touch a"], ["touch a", "touch -d tomorrow a"], False),
        (["touch a", "touch -d '-1 hour' a"], ["touch a", "touch -d '-2 hours' a"], False),
        (["touch a", "touch a"], ["touch a", "touch -d '-0.6 seconds' a"], False),
        (["touch b; sleep 1", WHOLE_SECOND], ["touch b; sleep 1", WHOLE_SECOND, "touch b"], False),
        (["touch a", "sleep 0.6; mv a b"], ["touch a", "mv a b"], True),
        # Bytecode and git's index hold times too.
        (["echo 1 > m.py", IMPORT], ["sleep 1; echo 1 > m.py", IMPORT], True),
        (
            ["echo 1 > m.py", IMPORT, "touch -r m.py t", f"echo 2 > m.py; {AS_T}", LAST_BYTECODE],
            ["echo 1 > m.py", IMPORT, "sleep 1; touch t", f"echo 2 > m.py; {AS_T}", LAST_BYTECODE],
            False,
        ),
        ([ADD, SETTLE], [f"sleep 1; {ADD}", SETTLE], True),
        ([ADD, SETTLE], [ADD, "sleep 1; touch f", SETTLE], False),
    ],
)
def test_times_from_the_clock_count_by_their_order_and_chosen_ones_as_they_are(one, other, alike):
    shell = Shell(workdir="/tmp", env={"PATH": "/usr/bin"}, timeout=60)
    with closing(Bubblewrap(SandboxOptions())) as sandbox, closing(sandbox.boot()) as origin:
        origin.run("mkdir __pycache__", shell)
        origin.state_key()
        snapshot, keys = origin.snapshot(), []
        for steps in (one, other):
            with closing(snapshot.fork()) as machine:
                # Two writes within one tick of the clock would sometimes tie, and sometimes not.
                for step in (*steps, "touch -d 2020-01-01 . __pycache__"):
                    assert machine.run(f"sleep 0.02; {step}", shell).exit_code == 0
                    machine.state_key()
                keys.append(machine.state_key())
    assert (keys[0] == keys[1]) == alike


def test_two_starts_have_one_key():
    with closing(Bubblewrap(SandboxOptions())) as sandbox:
        keys = set()
        for _ in range(2):
            with closing(sandbox.boot()) as machine:
                machine.run("touch -d 2020-01-01 /", FRESH)
                keys.add(machine.state_key())
    assert len(keys - {None}) == 1


@pytest.mark.parametrize("last_words", [b"", b"0\n"])
def test_a_driver_ends_whose_host_died_before_bubblewrap_watched_it(tmp_path, last_words):
    os.mkfifo(tmp_path / "reports")
    confined = ["--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev"]
    argv = [find_bubblewrap(), *confined, "--bind", tmp_path, CONTROL, "bash", "-c", _DRIVER]
    assert subprocess.run(argv, input=last_words, timeout=20).returncode == 0


def test_large_folders_that_are_discarded_do_not_pile_up():
    with closing(scratch.Scratch()) as own:
        for _ in range(5):
            folder = own.new_folder()
            for number in range(301):
                (folder / str(number)).touch()
            own.discard(folder)
            assert len([*own.path.glob("tmp*")]) <= 2
    assert not own.path.exists()
