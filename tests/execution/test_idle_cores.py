import re
import threading
import time
from contextlib import closing

import pytest

from spanmend.environments.shell.environment import ShellEnvironment
from spanmend.environments.shell.live import LiveShell
from spanmend.execution import checks_ahead, second_replay
from spanmend.execution.foresight import Foresight
from spanmend.execution.idle_cores import IdleCores
from spanmend.runs import workers
from spanmend.sandboxes.abandoning import pause
from spanmend.settings.flows import ExplainSettings
from spanmend.sql.database import open_database
from tests.explaining.cases import causes, numbers
from tests.helpers import BY_THE_CLOCK, explain, repair, run, shell_case

SLOW_CHECK = "sleep 0.25; grep -qx 'line 2' f && grep -qx 'line 8' f"
EDITS = ("sed -i '5s/$/ x/' f", "sed -i '2s/$/ x/;8s/$/ x/;11s/$/ x/' f")


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(workers, "_available_cores", lambda: 2)


@pytest.fixture
def any_company(monkeypatch):
    """Other tests' load must not keep the checks from running side by side."""
    monkeypatch.setattr(checks_ahead, "_MOST_SLOWED", 1000)


@pytest.fixture
def locking(tmp_path):
    """The start of a command that fails beside another, and the settings that it needs."""
    (folder := tmp_path / "mounted").mkdir()
    (folder / "lock").touch()
    return f"flock -n {folder}/lock", {"mount": [str(folder)], "jobs": 2}


@pytest.fixture
def checks_at_once(monkeypatch):
    running, seen, judge = [], [], LiveShell.judge

    def counted(self, **options):
        running.append(self)
        seen.append(len(running))
        try:
            return judge(self, **options)
        finally:
            running.pop()

    monkeypatch.setattr(LiveShell, "judge", counted)
    return seen


@pytest.fixture
def confirming_threads(monkeypatch):
    """Say of each confirming replay whether it was begun ahead. Those follow sooner than usual."""
    ahead, start = [], ShellEnvironment.start

    def noted(self, *, confirming=False):
        ahead.extend([threading.current_thread() is not own] * confirming)
        return start(self, confirming=confirming)

    own = threading.current_thread()
    monkeypatch.setattr(ShellEnvironment, "start", noted)
    monkeypatch.setattr(second_replay, "_BEHIND", 1.3)
    return ahead


def test_work_is_done_once_for_each_time_that_it_is_asked_for():
    done = []
    with closing(IdleCores(2)) as cores:
        ahead = Foresight(cores, lambda key: done.append(key) or key.upper())
        ahead.expect("aab")
        assert [ahead.take(key) for key in "aabca"] == [*"AAB", None, None]
    assert sorted(done) == [*"aab"]


def test_work_that_is_no_longer_expected_gives_up_its_core():
    began = threading.Event()

    def work(seconds):
        began.set()
        pause(seconds)
        return seconds

    with closing(IdleCores(1)) as cores:
        (ahead := Foresight(cores, work)).expect([600])
        assert began.wait(10)
        ahead.expect([0])
        assert (ahead.take(0), 600 in ahead) == (0, False)


@pytest.mark.slow
@pytest.mark.parametrize("flow", [explain, repair])
def test_a_result_is_the_same_on_any_number_of_cores(tmp_path, flow, checks_at_once, any_company):
    case = shell_case(*EDITS, check=SLOW_CHECK, setup=[numbers(12)])
    alone = flow(tmp_path, case, jobs=1)
    assert max(checks_at_once) == 1
    shared = flow(tmp_path, case, jobs=2)
    assert max(checks_at_once) > 1
    assert [line for _, _, line, _ in causes(shared)] == [2, 8]
    assert alone.model_dump(exclude=BY_THE_CLOCK) == shared.model_dump(exclude=BY_THE_CLOCK)


@pytest.mark.slow
def test_sandboxes_that_could_meet_on_a_network_take_turns(tmp_path, checks_at_once):
    case = shell_case(EDITS[1], check=SLOW_CHECK, setup=[numbers(12)])
    assert explain(tmp_path, case, jobs=2, allow_network=True).ended == "explained"
    assert max(checks_at_once) == 1


@pytest.mark.slow
def test_a_check_that_timed_out_beside_another_runs_again_alone(tmp_path, monkeypatch, any_company):
    own, judge = threading.current_thread(), LiveShell.judge

    def held_up(self, **options):
        verdict = judge(self, **options)
        if threading.current_thread() is own or not verdict.passed:
            return verdict
        return verdict.model_copy(update={"passed": False, "timed_out": True})

    monkeypatch.setattr(LiveShell, "judge", held_up)
    case = shell_case("sed -i '2s/$/ x/' f", check=SLOW_CHECK, setup=[numbers(12)])
    assert causes(explain(tmp_path, case, jobs=2)) == [("harmful", "f", 2, (1,))]


@pytest.mark.slow
def test_the_confirming_replay_runs_beside_the_first(tmp_path, confirming_threads):
    case = shell_case(*EDITS, "sleep 1.5", check=SLOW_CHECK, setup=[numbers(12)])
    result = explain(tmp_path, case, jobs=2)
    assert (result.ended, result.steps_executed, confirming_threads) == ("explained", 6, [True])


@pytest.mark.slow
def test_a_step_that_diverges_alone_too_leaves_the_second_replay_in_use(
    tmp_path, confirming_threads
):
    steps = (*EDITS, "sleep 1.5", {"action": "true", "exit_code": 1})
    case = shell_case(*steps, check=SLOW_CHECK, setup=[numbers(12)])
    result = explain(tmp_path, case, jobs=2, max_divergence=1)
    assert (result.ended, result.replay.diverged, confirming_threads) == ("explained", (4,), [True])


@pytest.mark.slow
def test_a_slow_check_is_repeated_no_more_often_on_two_cores(tmp_path, monkeypatch):
    monkeypatch.setattr("spanmend.execution.replayer._SECONDS_TO_RECHECK", 0.1)
    made = run(ExplainSettings, tmp_path, shell_case("ls", check="sleep 0.5; false"), jobs=2)
    with open_database(made) as database:
        assert len(database.rows("FROM checks WHERE stage = 'replay'")) == 3


@pytest.mark.slow
def test_a_change_that_fits_only_the_first_replays_time_is_not_confirmed(
    tmp_path, confirming_threads
):
    steps = ("date +%s > time; cp time copy", "echo x > copy", "sleep 1.5")
    result = explain(tmp_path, shell_case(*steps, check="cmp time copy"), jobs=2)
    assert (result.ended != "explained", confirming_threads[0]) == (True, True)


@pytest.mark.slow
def test_a_run_that_passes_does_not_wait_for_its_second_replay(tmp_path, monkeypatch):
    monkeypatch.setattr(second_replay, "_BEHIND", 1.1)
    step, began = LiveShell.step, time.monotonic()

    def endless_when_ahead(self, action, **options):
        is_ahead = threading.current_thread() is not own
        return step(self, action.model_copy(update={"text": "sleep 50"}) if is_ahead else action)

    own = threading.current_thread()
    monkeypatch.setattr(LiveShell, "step", endless_when_ahead)
    result = explain(tmp_path, shell_case("ls", "sleep 2", check="true"), jobs=2)
    assert (result.ended, time.monotonic() - began < 30) == ("already_passing", True)


@pytest.mark.slow
def test_a_process_that_undoes_the_change_keeps_it_from_being_confirmed(
    tmp_path, confirming_threads
):
    spoiling = "echo bad > f; (while :; do echo bad > f; sleep 0.001; done) &>/dev/null &"
    case = shell_case("ls", spoiling, "sleep 1.5", check="grep good f", setup=["echo good > f"])
    explain(tmp_path, case, jobs=2)
    assert confirming_threads[:2] == [True, False]


@pytest.mark.slow
def test_checks_that_fail_each_other_blame_no_innocent_step(tmp_path, locking):
    lock, settings = locking
    steps = ("echo a > a", "sed -i '2s/$/x/' f", "echo c > c")
    case = shell_case(*steps, check=f"{lock} sleep 0.5 && grep -qx 2 f", setup=["seq 5 > f"])
    assert causes(explain(tmp_path, case, **settings)) == [("harmful", "f", 2, (2,))]


@pytest.mark.slow
def test_a_check_that_passes_only_alone_gives_no_wrong_finding(tmp_path, locking):
    """The end state fails before it comes to the lock, so nothing warns of company."""
    lock, settings = locking
    check = f"if grep -qx 2 f; then {lock} sleep 0.5; else sleep 0.5; false; fi"
    case = shell_case("sed -i '2s/$/x/' f", check=check, setup=["seq 5 > f"])
    result = explain(tmp_path, case, **settings)
    assert result.ended == "flaky_check" or causes(result) == [("harmful", "f", 2, (1,))]


@pytest.mark.slow
def test_a_step_that_the_second_replay_disturbed_has_not_diverged(
    tmp_path, locking, confirming_threads
):
    lock, settings = locking
    commands = (EDITS[1], f"{lock} sleep 1", "sleep 0.8", f"{lock} true")
    steps = ({"action": each, "exit_code": 0} for each in commands)
    case = shell_case(*steps, check=SLOW_CHECK, setup=[numbers(12)])
    assert explain(tmp_path, case, **settings).ended == "explained"


@pytest.mark.slow
def test_secrets_are_numbered_by_no_work_that_was_not_needed(tmp_path):
    token = "echo ghp_$(head -c 300 /dev/urandom | base64 -w0 | tr -dc a-zA-Z0-9 | head -c 36)"
    case = shell_case(token, EDITS[1], check=f"{token}; {SLOW_CHECK}", setup=[numbers(12)])
    traces = []
    for jobs in (1, 2):
        (folder,) = run(ExplainSettings, tmp_path, case, jobs=jobs, check_runs=2).case_folders()
        traces.append(re.findall(r"secret:token-(\d+)", folder.trace_file.read_text()))
    assert traces[0] == traces[1] != []
