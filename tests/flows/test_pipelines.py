"""The stages that each pipeline goes through, and what it keeps when one of them fails."""

import sys
from dataclasses import replace

import pytest

from spanmend.cases.actions import Command
from spanmend.environments.shell.live import LiveShell
from spanmend.errors import EnvironmentFailure
from spanmend.execution.replayer import Replayer
from spanmend.execution.runner import AttemptRunner
from spanmend.fixing.agent import Agent
from spanmend.flows.pipelines import repair_case, run_case
from spanmend.runs.opening import open_run
from spanmend.settings.flows import RepairSettings, RunSettings
from spanmend.settings.vault import Vault
from spanmend.tasks.plain import Tasks
from tests.helpers import repair, run, shell_case, write_cases

CASE = shell_case("touch f", "ls", "rm f", check="test -e f", reference=["touch g"])


def stages_of(tmp_path, case):
    called, plain = [], Tasks()

    def noting(name):
        return lambda *values: called.append(name) or getattr(plain, name)(*values)

    names = ("replay_prefix", "span_search", "verify", "seal")
    inputs = [str(write_cases(tmp_path, case))]
    with open_run(RepairSettings(inputs=inputs, out=str(tmp_path / "run")), Vault()) as batch:
        repair_case(batch.jobs[0], replace(plain, **{name: noting(name) for name in names}))
        return called, batch.jobs[0].folder.result()


@pytest.mark.parametrize(
    "check, ended, between",
    [
        ("true", "already_passing", []),
        ("false", "not_repaired", ["span_search"]),
        ("test -e f", "repaired", ["span_search", "verify"]),
    ],
)
def test_a_case_goes_only_as_far_as_it_must(tmp_path, check, ended, between):
    called, result = stages_of(tmp_path, shell_case("ls", check=check, reference=["touch f"]))
    assert (called, result.ended) == (["replay_prefix", *between, "seal"], ended)


def test_a_winner_that_snapshots_made_sends_the_case_back_to_the_search(tmp_path, monkeypatch):
    attempt = AttemptRunner.attempt

    def misled(runner, *arguments):
        outcome = attempt(runner, *arguments)
        return replace(outcome, passed=True) if runner.has_snapshots else outcome

    monkeypatch.setattr(AttemptRunner, "attempt", misled)
    called, result = stages_of(tmp_path, CASE)
    assert called == ["replay_prefix", *["span_search", "verify"] * 2, "seal"]
    assert (result.repair.start, result.repair.certificate) == (3, "exact")
    assert (result.snapshots_misled, result.passed_after) == (True, (1, 2))


def test_a_failure_after_the_replay_ends_in_error_and_keeps_the_replay(tmp_path, monkeypatch):
    def fail(runner, states):
        raise EnvironmentFailure("the sandbox broke")

    monkeypatch.setattr(AttemptRunner, "audit", fail)
    result = repair(tmp_path, CASE)
    assert (result.ended, result.exception.type) == ("error", "EnvironmentFailure")
    assert (result.reason, result.replay.steps) == ("the sandbox broke", 3)


def test_so_does_a_failure_in_a_repeated_replay(tmp_path, monkeypatch):
    plain = Replayer.replay

    def replay(replayer, actions, recheck=True, **options):
        if not recheck:
            raise EnvironmentFailure("the sandbox broke")
        return plain(replayer, actions, **options)

    monkeypatch.setattr(Replayer, "replay", replay)
    result = repair(tmp_path, CASE, repeat=2)
    assert (result.ended, result.replay.steps) == ("error", 3)


def test_a_case_that_is_excluded_beforehand_gets_no_stage_but_its_seal(tmp_path):
    called, result = stages_of(tmp_path, shell_case("ls"))
    assert (called, result.ended) == (["seal"], "excluded")


def test_an_agent_that_is_interrupted_keeps_its_steps(tmp_path, monkeypatch):
    def work(agent, *arguments):
        agent.step(Command(text="touch a"))
        raise KeyboardInterrupt

    monkeypatch.setattr(Agent, "work", work)
    settings = RunSettings(goal="g", model="m", base_url="http://127.0.0.1:9", out=str(tmp_path))
    with open_run(settings, Vault()) as batch, pytest.raises(KeyboardInterrupt):
        run_case(batch.jobs[0], Tasks())
    assert [*map(str, batch.jobs[0].folder.case().actions)] == ["touch a"]


def test_a_step_of_a_search_is_at_most_ten_frames_from_the_outer_function(tmp_path, monkeypatch):
    """A task adds no frame of ours to its stage, so the count is the same under Prefect."""
    paths, step = [], LiveShell.step

    def noting(live, action, **options):
        frame, names = sys._getframe(1), []
        while "work_on_cases" not in names:
            if frame.f_globals["__name__"].startswith("spanmend."):
                names.append(frame.f_code.co_name)
            frame = frame.f_back
        paths.append(names)
        return step(live, action, **options)

    monkeypatch.setattr(LiveShell, "step", noting)
    run(RepairSettings, tmp_path, CASE)
    assert {"replay_prefix", "span_search", "verify"} <= {name for path in paths for name in path}
    paths = [path for path in paths if "explain" not in path]
    assert len(longest := max(paths, key=len)) <= 10, longest
