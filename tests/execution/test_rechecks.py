"""Checks that give both verdicts."""

import itertools
import socket
import threading
from contextlib import contextmanager, suppress

import pytest

from spanmend.environments.protocol import Verdict
from spanmend.execution.replayer import Replayer
from spanmend.settings.flows import FixSettings, RepairSettings, ReplaySettings
from tests.helpers import repair, run, shell_case
from tests.search.counter import Arithmetic, Number


@contextmanager
def alternating():
    """A command that asks a listener of our own, and so passes every other time."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def serve():
            with suppress(OSError):
                for answer in itertools.cycle([b"1\n", b"0\n"]):
                    with listener.accept()[0] as connection:
                        connection.sendall(answer)

        threading.Thread(target=serve, daemon=True).start()
        yield f"read code </dev/tcp/127.0.0.1/{listener.getsockname()[1]}; exit $code"


@pytest.mark.parametrize("outcome", ["failed", "passed"])
@pytest.mark.parametrize(
    "kind, more", [(ReplaySettings, {}), (RepairSettings, {}), (FixSettings, {"fix_command": "ls"})]
)
def test_an_alternating_check_ends_the_case(tmp_path, kind, more, outcome):
    with alternating() as check:
        case = shell_case("false", check=check, network=True, outcome=outcome, reference=["ls"])
        result = run(kind, tmp_path, case, allow_network=True, **more).case_folders()[0].result()
    assert (result.ended, result.repair) == ("flaky_check", None)


def test_so_does_one_that_alternates_only_after_the_repair(tmp_path):
    with alternating() as check:
        case = shell_case(
            "ls", check=f"test -e f || exit 1; {check}", network=True, reference=["touch f"]
        )
        result = repair(tmp_path, case, allow_network=True)
    assert (result.ended, result.repair) == ("flaky_check", None)


def test_a_check_that_changes_its_state_is_not_flaky(tmp_path):
    case = shell_case("ls", check="test -e f && rm f", reference=["touch f"])
    assert repair(tmp_path, case).ended == "repaired"


@pytest.mark.parametrize(
    "verdicts, flaky",
    [("FFF", False), ("FTF", True), ("FFT", True), ("FTTFF", False), ("FTTFT", True)],
)
def test_forks_recheck_and_replays_decide_if_all_forks_dissent(monkeypatch, verdicts, flaky):
    left = list(verdicts)
    monkeypatch.setattr(Number, "judge", lambda self: Verdict(passed=left.pop(0) == "T"))
    played = Replayer(Arithmetic(goal=1), check_runs=3).replay(())
    assert (played.verdict.flaky, left) == (flaky, [])
