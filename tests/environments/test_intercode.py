import json
from contextlib import ExitStack, closing

import pytest

from spanmend.cases.actions import Command, Observation
from spanmend.cases.case import Step
from spanmend.environments.intercode.reward import Effect, judge, similarity
from spanmend.environments.protocol import open_environment
from spanmend.errors import EnvironmentFailure
from spanmend.execution.comparison import compare_step
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.settings.flows import RepairSettings, ReplaySettings
from tests.environments.intercode_runs import intercode_case
from tests.helpers import parse, repair, run
from tests.importers.test_intercode import PUBLIC, needs_public


@pytest.fixture
def own():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def opened(own):
    def environment(gold="echo done", **fields):
        case = parse(intercode_case(gold=gold, **fields))
        return own(open_environment(case, SandboxOptions()))

    return environment


def say(live, *texts):
    return [live.step(Command(text=text)).output for text in texts][-1]


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("aa bb bb", "aa cc", 0.194314),  # these two are scikit-learn's figures
        ("Total 12 x", "total 12 total", 0.948683),
        ("bb aa\n", "AA, BB", 1),
        ("aa", "", 0),
        ("4\n", "4\n", 1),
        ("4\n", "4", 0),
    ],
)
def test_similarity(one, other, expected):
    assert similarity(one, other) == pytest.approx(expected, abs=1e-6)


def test_each_part_of_the_reward_is_rounded():
    gold = Effect("aa " * 20, {("??", "a.txt"): "1"})
    assert judge(Effect("aa " * 20 + "bb bb", gold.changes), gold).passed
    assert not judge(Effect("aa " * 20 + "bb bb bb", gold.changes), gold).passed
    assert "reward is 0.72" in judge(Effect(gold.output, {}), gold).reason
    assert "reward is 0.67" in judge(Effect(gold.output, {("??", "a.txt"): "2"}), gold).reason


def test_commands_run_as_intercode_ran_them(opened, own):
    live = own(opened().start())
    assert say(live, 'echo "a b" c') == "a\n"
    assert say(live, 'echo "a') == say(live, r"printf '\377'") == "Malformed command"
    assert say(live, "(sleep 0.1; echo late) &") == "late\n"
    assert "No such file" in say(live, "ls /tmp")
    assert say(live, "cd box/inner", "cd ..", "cd nowhere", "true; cd /", "pwd") == "/box\n"
    assert say(live, "cd inner && ls") == "deep.txt\n"
    assert live.step(Command(text="pwd")).exit_code == 126
    assert say(live, "cd /", "touch new", "git status --short") == "?? new\n"


def test_the_verdict_reads_what_intercode_reads(opened, own):
    def passes(*steps):
        live = own(start.fork())
        say(live, "true", *steps)
        return live.judge().passed

    gold = "echo 1 | tee -a box/note.txt added.txt bare"
    origin = own(opened(gold).start())
    assert origin.state_key()
    start = own(origin.snapshot())
    assert passes(gold)
    assert passes(gold, "echo 2 | tee box/note.txt bare /root/ignored", "echo 1")
    assert not passes(gold, "true")
    assert not passes(gold, "echo 2 > added.txt", "echo 1")
    assert not passes("rm box/inner/deep.txt", gold)
    assert not passes("touch 'a b'", gold)


def test_the_key_covers_the_last_output_and_the_folder(opened, own):
    live = own(opened().start())
    keys = []
    for text in ("echo aa", "true", "cd box", "cd /"):
        say(live, text)
        keys.append(live.state_key())
    assert len(set(keys)) == 3
    assert keys[1] == keys[3]


def test_the_verdict_reads_the_middle_of_a_long_output(opened, own):
    around = "yes - | head -n 99999; echo {}; yes - | head -n 99999"
    environment = opened(around.format("right"))
    for word in ("right", "wrong"):
        live = own(environment.start())
        assert word not in say(live, around.format(word))
        assert live.judge().passed == (word == "right")


def test_a_last_step_that_timed_out_is_no_sure_failure(opened, own):
    live = own(opened(timeout=0.5).start())
    say(live, "echo done; sleep 9")
    verdict = live.judge()
    assert (verdict.passed, verdict.timed_out) == (False, True)


@pytest.mark.parametrize(
    ("gold", "why"),
    [
        ("find box -name absent", "doing nothing passes"),
        ("date +%s", "another result each time"),
        ("no-such-program", "needs no-such-program"),
        ('echo "a', "no run passes"),
    ],
)
def test_a_task_on_which_a_pass_would_mean_nothing_is_not_searched(opened, gold, why):
    assert why in opened(gold).beyond_repair()


def test_a_confirmation_runs_the_gold_command_anew(opened, own):
    environment = opened("date +%s%N")
    for confirming in (False, True):
        live = own(environment.start(confirming=confirming))
        say(live, f"echo {environment.gold.effect.output}")
        assert live.judge().passed != confirming


@pytest.mark.parametrize("setup", [[], ["mkdir box"]])
def test_without_a_start_state_it_says_what_to_give(opened, setup):
    with pytest.raises(EnvironmentFailure, match=r"--image.*--files"):
        opened(setup=setup).start()


def test_another_output_is_a_divergence_though_the_exit_code_is_equal(opened):
    recorded = Step(action="ls", exit_code=0, output="a\nb\n")

    def diverges(output):
        seen = Observation(exit_code=0, output=output)
        return compare_step(recorded, seen, opened().fidelity, strict=False).divergence

    assert diverges("a\nc\n")
    assert not diverges("b\na\n")


def test_a_pass_where_the_recording_failed_is_a_divergence_and_no_repair(tmp_path):
    case = intercode_case("echo done", "true", gold="echo done", outcome="failed")
    result = repair(tmp_path, {**case, "failed_after": [1, 2]})
    assert (result.ended, result.finding_kind) == ("diverged", None)
    assert "after step 1" in result.reason


@pytest.mark.slow
def test_another_run_of_the_task_repairs_a_failure(tmp_path):
    gold = "cat box/note.txt"
    failed = intercode_case("cd box", "rm note.txt", gold=gold, id="a", outcome="failed")
    donor = intercode_case("head /box/note.txt", gold=gold, id="b", outcome="passed")
    done = run(RepairSettings, tmp_path, failed, donor, proposer=["donor"], filter="a")
    found = done.case_folder("a").result().repair
    assert (found.start, found.length, found.certificate) == (2, 1, "exact")


@pytest.mark.slow
@needs_public
def test_replayed_verdicts_agree_with_gpt_4s_recorded_ones(tmp_path):
    """Every third episode, for time."""
    rows = map(json.loads, (PUBLIC / "expected-gpt-4.jsonl").read_text().splitlines()[::3])
    failed = {
        f"multiturn_gpt-4_10_turns_fs_{row['fs']}-{row['task_id']}": row["recorded_failed"]
        for row in rows
    }
    files = sorted(PUBLIC.glob("results/multiturn_gpt-4_*"))
    done = run(ReplaySettings, tmp_path, *files, filter=f"^({'|'.join(failed)})$", check_runs=1)
    passed = {id: done.case_folder(id).result().replay.check_passed for id in failed}
    assert len(passed) == 37
    assert len([id for id in failed if passed[id] != (not failed[id])]) <= 1
