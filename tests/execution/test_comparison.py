import resource

import pytest

from spanmend.cases.actions import Observation
from spanmend.cases.case import Step
from spanmend.environments.protocol import Fidelity
from spanmend.environments.shell.normalisers import NORMALISERS
from spanmend.execution.comparison import compare_step
from spanmend.records.trace import read_trace
from spanmend.reports.tables import read_tables
from spanmend.settings.flows import ReplaySettings
from tests.docker_engine import both_sandboxes
from tests.helpers import DATA, replay, run, shell_case


def compare(recorded, exit_code=0, output="", strict=False):
    seen = Observation(exit_code=exit_code, output=output)
    return compare_step(Step(action="x", **recorded), seen, Fidelity(NORMALISERS), strict)


@pytest.mark.parametrize(
    "was, now, normaliser",
    [
        ("ok \r\n\n", "ok", "line_ends"),
        ("/bin/bash: x: not found", "bash: line 1: x: not found", "shell_name"),
        ("at 2024-05-01T10:00:00.123Z", "at 2026-01-02T23:59:01.5Z", "times"),
        ("Wed May  1 10:00:00 UTC 2024", "Fri Dec 25 13:01:02 UTC 2026", "times"),
        ("root 3 May  1 10:00 f", "root 3 Dec 25 13:01 f", "times"),
        ("[10:00:00] up", "[13:01:02] up", "times"),
        ("real\t0m0.012s", "real\t1m3.100s", "durations"),
        ("took 12 ms", "took 1.5 seconds", "durations"),
        ("<A object at 0x7f3a2c1d9e50>", "<A object at 0x7f00000011a0>", "addresses"),
        ("/tmp/tmp.AbC123xYz0/f", "/tmp/tmp.zzzzzzzzzz/f", "temporary_paths"),
        ("/tmp/pytest-of-a/pytest-1/t", "/tmp/pytest-of-root/pytest-22/t", "temporary_paths"),
    ],
)
def test_the_normaliser_that_made_the_match_is_named(was, now, normaliser):
    comparison = compare({"output": was}, output=now)
    assert (comparison.divergence, comparison.normalisers) == ("", (normaliser,))


@pytest.mark.parametrize(
    "was, now",
    [
        ("3 passed in 1s", "2 passed in 1s"),
        ("due 2024-05-01", "due 2024-05-02"),
        ("crc 0xdeadbeef", "crc 0xcafebabe"),
        ("12 files", "13 files"),
        ("/tmp/report-a", "/tmp/report-b"),
        ("  indented", "indented"),
    ],
)
def test_results_are_not_normalised_away(was, now):
    assert "line 1 of its output" in compare({"output": was}, output=now).divergence


@pytest.mark.parametrize(
    "recorded, seen, diverges",
    [
        ({"exit_code": 0, "output": "a"}, {"output": "b"}, False),
        ({"exit_code": 0, "output": "a"}, {"output": "b", "strict": True}, True),
        ({"exit_code": 1, "output": "a"}, {"output": "a"}, True),
        ({"output": "a"}, {"exit_code": 1, "output": "a"}, False),
        ({"output": "a"}, {"exit_code": None, "output": "a"}, True),
        ({"timed_out": True}, {}, True),
        ({"timed_out": True, "exit_code": -1, "output": "a"}, {"exit_code": None}, False),
    ],
)
def test_what_decides_a_divergence(recorded, seen, diverges):
    assert bool(compare(recorded, **seen).divergence) == diverges


@pytest.mark.parametrize("wrong, ended", [(1, "reproduced"), (2, "diverged")])
def test_a_tenth_of_the_compared_steps_may_diverge(tmp_path, wrong, ended):
    steps = [{"action": "true", "exit_code": int(n < wrong)} for n in range(10)] + ["true"] * 10
    result = replay(tmp_path, shell_case(*steps))
    assert (result.ended, result.replay.compared) == (ended, 10)
    assert result.replay.diverged == tuple(range(1, wrong + 1))


@pytest.mark.parametrize("outcome, check", [("failed", "true"), ("passed", "false")])
def test_a_verdict_that_contradicts_the_recording_is_a_divergence(tmp_path, outcome, check):
    assert replay(tmp_path, shell_case("ls", outcome=outcome, check=check)).ended == "diverged"


@pytest.mark.parametrize("path", sorted((DATA / "replay").glob("*.json")), ids=lambda p: p.stem)
@pytest.mark.parametrize("sandbox", both_sandboxes)
def test_cases_with_known_answers(tmp_path, path, sandbox):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    folder = run(ReplaySettings, tmp_path, path, strict=True, sandbox=sandbox).case_folder(
        path.stem
    )
    result = folder.result()
    diverges = path.stem in ("results-differ", "setup-is-missing")
    assert result.ended == ("diverged" if diverges else "reproduced")
    assert result.replay.diverged == ((1,) if diverges else ())
    if path.stem == "timings-differ":
        assert result.replay.normalisers == ("durations",)
    if path.stem == "binary-and-huge-output":
        seen = next(read_trace(folder.trace_file)).seen
        assert (seen.clipped.bytes, seen.output[:2]) == (1_000_000_002, "\ufffd\0")
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak < 400_000  # KiB


PATCH = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n"


@pytest.mark.parametrize(
    "start, step, differs, ended",
    [("a", "b", (), "reproduced"), ("a", "c", ("f",), "diverged"), ("x", "b", None, "reproduced")],
)
def test_the_end_state_is_compared_with_the_recorded_patch(tmp_path, start, step, differs, ended):
    case = {**shell_case(f"echo {step} > f", setup=[f"echo {start} > f"]), "patch": PATCH}
    result = replay(tmp_path, case)
    assert (result.ended, result.replay.end_state_differs) == (ended, differs)
    assert ("end state" in result.finding, bool(result.warnings)) == (
        bool(differs),
        differs is None,
    )


def test_the_report_counts_what_was_equal(tmp_path):
    steps = (
        {"action": "echo a", "exit_code": 0, "output": "b"},
        {"action": "true", "exit_code": 0},
        {"action": "echo a", "output": "a"},
    )
    made = run(ReplaySettings, tmp_path, shell_case(*steps, check="false", outcome="failed"))
    rows = [
        (row["compared"], row["equal"], row["recorded"]) for row in read_tables(made)["agreement"]
    ]
    assert rows == [("exit codes", 2, 2), ("outputs", 1, 2), ("verdicts", 1, 1)]


def test_repeats_find_a_case_that_replays_only_sometimes(tmp_path):
    # All 30 agree by chance once in 500 million times.
    coin = shell_case({"action": "exit $((SRANDOM % 2))", "exit_code": 0})
    result = replay(tmp_path, coin, repeat=30)
    assert (result.ended, "it held in only" in result.reason) == ("diverged", True)
    steady = replay(tmp_path, shell_case({"action": "true", "exit_code": 0}), repeat=3)
    assert (steady.ended, str(steady.replay.repeats)) == ("reproduced", "3 of 3")
