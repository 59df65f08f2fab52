"""When a replay that differs still holds."""

import pytest

from spanmend.environments.shell.programs import Reach, is_repeatable, script_reach
from tests.helpers import repair, replay, shell_case

SAME = [{"action": "true", "exit_code": 0}] * 9
WRITES_ONE = "diff --git a/f b/f\nnew file mode 100644\n--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+1\n"


@pytest.mark.parametrize(
    "step, shell, ended",
    [
        ({"action": "cat absent | grep x", "exit_code": 0}, "fresh", "reproduced"),
        ({"action": "cd absent && ls", "exit_code": 0}, "fresh", "reproduced"),
        ({"action": "cd absent", "exit_code": 0}, "persistent", "diverged"),
        ({"action": "bash -c 'exit 1'", "exit_code": 0}, "fresh", "diverged"),
        ({"action": "bash -c 'echo new'", "output": "old"}, "fresh", "reproduced"),
        ({"action": "bash -c 'echo new'", "output": "old"}, "persistent", "reproduced"),
        ({"action": "echo new | tee f", "output": "old"}, "fresh", "diverged"),
        ({"action": "echo new | tee f", "output": "old"}, "persistent", "diverged"),
        ({"action": "mkdir /d", "exit_code": 1}, "fresh", "diverged"),
        (
            {"action": "python3 -c 'import absent' || :", "exit_code": 0, "output": ""},
            "fresh",
            "diverged",
        ),
        ({"action": "formatter --fix .", "exit_code": 1}, "fresh", "diverged"),
        ({"action": "cat x 2>&1 | tee f", "exit_code": 0, "output": "X=1"}, "fresh", "diverged"),
        ({"action": "pyhton", "exit_code": 127}, "fresh", "reproduced"),
    ],
)
def test_one_step_in_ten_may_differ_only_if_it_leaves_the_state_alone(tmp_path, step, shell, ended):
    assert replay(tmp_path, shell_case(step, *SAME, shell=shell)).ended == ended


def test_an_end_state_that_is_as_recorded_makes_differing_steps_harmless(tmp_path):
    steps = {"action": "absent", "exit_code": 0}, {"action": "echo 1 > f", "exit_code": 0}
    result = replay(tmp_path, {**shell_case(*steps), "patch": WRITES_ONE})
    assert (result.ended, result.replay.diverged) == ("reproduced", (1,))
    assert "diverged at step 1, but ended in the recorded state" in result.finding


@pytest.mark.parametrize(
    "why, certificate", [("cannot be replayed", "shortest_found"), ("changes nothing", "exact")]
)
def test_a_log_with_calls_that_were_not_replayed_earns_no_exact(tmp_path, why, certificate):
    case = shell_case("touch f", check="test ! -e f")
    lost = [{"tool": "NotebookEdit", "why": why, "count": 1}]
    assert repair(tmp_path, {**case, "not_replayed": lost}).repair.certificate == certificate


@pytest.mark.parametrize(
    "reach, scripts",
    [
        (
            Reach.READS,
            [
                *("cat a | grep -n b 2>/dev/null | head", "sed -n 1,5p f", "git diff", "ls >&2"),
                *(
                    "find . -name x -exec grep y {} +",
                    "find . | xargs -0 wc",
                    "x=1; cd a; [ -e b ]",
                ),
            ],
        ),
        (
            Reach.WRITES,
            [
                *("echo a > f", "cat <<E > f\na\nE", "sed -i s/a/b/ f", "sed 's/a/b/w out' f"),
                *("ls $(rm f)", "find . -delete", "find . -exec rm {} +", "ls | xargs rm"),
                *("git stash", "sort -o f f", "awk '{print > \"f\"}' g", "ls &>> log", "uniq a b"),
            ],
        ),
        (
            Reach.UNKNOWN,
            ["python3 x.py", "./ls", "$x", "ls; make", "timeout 5 pytest", "ls() { :; }"],
        ),
    ],
)
def test_what_a_command_can_do_by_its_words(reach, scripts):
    assert [each for each in scripts if script_reach(each) != reach] == []


def test_only_a_check_of_known_tools_with_no_source_of_chance_is_repeatable():
    assert is_repeatable("test -e f && grep -q a b 2>&1")
    chancy = "((RANDOM % 4))", "od -N1 /dev/urandom", "ls | sort -R", "date +%N", "pytest", "a & b"
    assert not any(map(is_repeatable, chancy))
