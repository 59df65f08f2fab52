"""The start state as a shared layer must behave as a plain copy does, or not be shared."""

from contextlib import closing, contextmanager

import pytest

from spanmend.cases.actions import Command
from spanmend.environments.protocol import open_environment
from spanmend.sandboxes.bubblewrap import renames
from spanmend.sandboxes.protocol import SandboxOptions
from tests.helpers import parse, shell_case

SETUP = "mkdir -p d/sub; seq 3 > d/sub/f; ln -s /app/d link"
RENAME = "python3 -c 'import os; {}' 2>/dev/null"


@contextmanager
def shared(setup=SETUP):
    case = parse(shell_case(setup=[setup], check="true"))
    with (
        closing(open_environment(case, SandboxOptions(backend="bubblewrap"))) as environment,
        closing(environment.start_shared()) as live,
    ):
        yield live


def output(live, command):
    return live.step(Command(text=command)).output


def size_of_a_snapshot(live):
    assert live.state_key()
    with closing(live.snapshot()) as snapshot:
        return snapshot.size


@pytest.mark.parametrize(
    "rename, there",
    [
        (RENAME.format('os.rename("d", "e")'), "e/sub/f"),
        (RENAME.format('os.rename("/app/link/sub", "e")'), "e/f"),
        (RENAME.format('os.rename("sub", "e", src_dir_fd=os.open("d", 0))'), "e/f"),
    ],
)
def test_a_folder_of_the_start_state_can_be_renamed_even_in_silence(rename, there):
    with shared() as live:
        output(live, "echo once >> log")
        assert output(live, f"{rename}; cat log {there}") == "once\n1\n2\n3\n"


def test_a_fork_of_a_snapshot_falls_back_too():
    with shared() as live:
        output(live, "echo once >> log")
        assert live.state_key()
        with closing(live.snapshot()) as snapshot, closing(snapshot.fork()) as fork:
            rename = RENAME.format('os.rename("d", "e")')
            assert output(fork, f"{rename}; cat log; ls e") == "once\nsub\n"


def test_a_snapshot_holds_only_what_the_steps_changed():
    with shared("seq 100000 > big; mkdir d; touch d/f") as live:
        output(live, "mv d/f d/g; mkdir new; mv new newer; mv missing none")
        assert size_of_a_snapshot(live) < 100_000


def test_hard_links_of_the_start_state_stay_one_file():
    with shared("echo 1 > a; ln a b") as live:
        assert output(live, "echo 2 >> a; cat b") == "1\n2\n"


def test_where_renames_cannot_be_watched_nothing_is_shared(monkeypatch):
    monkeypatch.setattr(renames, "_CALLS", None)
    with shared(f"{SETUP}; seq 100000 > big") as live:
        assert size_of_a_snapshot(live) > 500_000
