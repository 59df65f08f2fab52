"""Failed attempts and cheap checks are tried again, and rates count what was really tried."""

from itertools import count

import pytest

from spanmend.environments.protocol import Verdict
from spanmend.environments.shell.live import LiveShell
from spanmend.errors import FlakyCheck
from spanmend.execution.sampling import FailedAttempts
from spanmend.settings.flows import RepairSettings
from tests.helpers import cli, repair, run, shell_case, write_cases
from tests.models.scripted import says, serving
from tests.reports.test_reports import rows
from tests.search.counter import Arithmetic, Number, Search


def test_a_key_that_merges_unequal_states_is_caught_by_the_audit(monkeypatch):
    """The recorded run never reaches 4, so only the audit of the attempts can see it."""
    monkeypatch.setattr(Number, "state_key", lambda self: str({4: 2}.get(self.value, self.value)))
    search = Search(Arithmetic(goal=4), ["inc", "inc"], ["double"])
    search.runner.replayer.cheap_audit = 60
    assert (search.conclude().start, search.summary.snapshots) == (3, False)


def test_an_attempt_that_passes_only_in_its_audit_shows_a_flaky_check(monkeypatch):
    search = Search(Arithmetic(goal=4), ["inc"], [])
    verdicts = iter([True])
    monkeypatch.setattr(Number, "judge", lambda self: Verdict(passed=next(verdicts, False)))
    with pytest.raises(FlakyCheck):
        search.conclude()


@pytest.mark.parametrize("cheap, sampled", [(100, 100), (99, 20)])
def test_all_are_audited_if_that_is_cheap_and_else_a_tenth(cheap, sampled):
    failed = FailedAttempts()
    failed.replay_seconds, failed.search_cost = 1, 1000
    for number in range(100):
        failed.add(number, checked=number >= 30)
    taken = failed.sample(steps=4, cheap=cheap)
    assert (len(taken), max(taken[:20]) < 30, taken == sorted(taken)) == (sampled, True, False)


def test_the_certificate_says_how_many_were_audited(tmp_path):
    made = run(RepairSettings, tmp_path, shell_case("ls", "touch f", "pwd", check="test ! -e f"))
    shown = cli("show", made.path, "case", "--details").stdout
    assert "2 failed attempts replayed from the start" in shown


@pytest.mark.parametrize("runs, ended", [(0, "flaky_check"), (3, "not_repaired")])
def test_a_cheap_check_runs_more_than_three_times(tmp_path, monkeypatch, runs, ended):
    judge, checks = LiveShell.judge, count(1)

    def fifth_passes(live):
        return judge(live).model_copy(update={"passed": next(checks) == 5 and not runs})

    monkeypatch.setattr(LiveShell, "judge", fifth_passes)
    result = repair(tmp_path, shell_case(check="bash -c false"), check_runs=runs, no_snapshots=True)
    assert (result.ended, next(checks) > 5) == (ended, not runs)


def failures(how_many):
    case = shell_case("ls", check="test -e f", reference=["touch f"])
    return [{**case, "id": str(number), "task": "t"} for number in range(how_many)]


def repaired(made):
    return rows(made, "SELECT numerator, denominator, left_out FROM rates WHERE rate = 'repaired'")


def test_cases_outside_the_models_sample_are_left_out_of_the_rate(tmp_path):
    with serving(t=[says("touch f")]) as model:
        asking = {"proposer": ["model"], "max_fix_cases": 1, **model.settings()}
        assert repaired(run(RepairSettings, tmp_path, *failures(4), **asking)) == [(1, 1, 3)]


@pytest.mark.parametrize(
    "cap, rate", [("max_run_attempts", (1, 1, 1)), ("max_attempts", (0, 2, 0))]
)
def test_so_are_those_that_the_runs_cap_stopped_but_not_their_own(tmp_path, cap, rate):
    cases = failures(2)
    if cap == "max_attempts":
        cases = [{**case, "reference": ["true"]} for case in cases]
    assert repaired(run(RepairSettings, tmp_path, *cases, **{cap: 1})) == [rate]


def test_a_warning_is_in_the_closing_summary(tmp_path):
    cases = write_cases(tmp_path, shell_case("ls", network=True))
    ran = cli("replay", cases, "--no-prefect", "--out", tmp_path / "run")
    assert "asks for the network, and ran without" in ran.stdout
    assert "The replay was not compared" in ran.stdout
