"""A model that repeats what has been tried is asked again, and the repeat never runs."""

import pytest

from spanmend.cases.actions import Command, ToolCall
from spanmend.fixing.notation import identity
from spanmend.settings.flows import FixSettings
from tests.helpers import run, shell_case
from tests.models.scripted import says, serving

CASE = {**shell_case({"action": "cat gone", "exit_code": 1}, check="test -e made"), "task": "t"}


def fix(tmp_path, replies, **settings):
    with serving(t=[*map(says, replies)]) as model:
        made = run(FixSettings, tmp_path, CASE, **{"fix": "loop", **settings}, **model.settings())
    folder = made.case_folders()[0]
    return folder.result(), folder.trail.read(), model.requests["t"]


@pytest.mark.slow
def test_neither_the_recorded_command_nor_an_earlier_attempt_uses_an_attempt(tmp_path):
    replies = "cat  gone # again", "false", "cat gone", "false\n", "touch made"
    result, trail, requests = fix(tmp_path, replies, fix_attempts=2, seed=1)
    assert [(*map(str, each.replacement),) for each in trail] == [("false",), ("touch made",)]
    assert (result.ended, len({each["seed"] for each in requests})) == ("repaired", 5)
    told = ["only repeated" in each["messages"][-1]["content"] for each in requests]
    assert told == [False, True, False, True, True]


@pytest.mark.slow
def test_a_model_that_only_repeats_is_asked_a_few_times_at_most(tmp_path):
    result, trail, requests = fix(tmp_path, ["cat gone"], fix="generate")
    assert (result.ended, len(requests), trail[0].ended) == ("not_repaired", 3, "unusable")
    assert trail[0].problem == "3 replies only repeated what had been tried"


@pytest.mark.slow
def test_the_published_loop_runs_a_repeat(tmp_path):
    _, trail, requests = fix(tmp_path, ["cat gone"], ask_again=0, no_evidence=True)
    assert ([each.ended for each in trail], len(requests)) == (["failed"] * 3, 3)


@pytest.mark.slow
def test_asking_again_counts_against_the_cap_on_requests(tmp_path):
    result, _, requests = fix(tmp_path, ["false"], max_requests=3)
    assert (result.ended, len(requests)) == ("out_of_budget", 3)
    assert "cap of 3 requests" in result.finding


@pytest.mark.slow
def test_a_reply_from_an_earlier_run_counts_against_that_cap_too(tmp_path):
    fix(tmp_path, ["false"], fix="generate", max_requests=2)
    settings = {"state_from": str(tmp_path / "run-0"), "max_requests": 2}
    _, trail, requests = fix(tmp_path, ["exit 2", "exit 3"], **settings)
    assert (len(trail), len(requests)) == (2, 1)


@pytest.mark.slow
def test_what_was_shown_is_recorded_though_the_cap_fell_inside_the_first_attempt(tmp_path):
    result, trail, _ = fix(tmp_path, ["cat gone"], max_requests=2)
    assert (trail, result.shown.feedback) == ([], True)


@pytest.mark.parametrize(
    "one, other, same",
    [
        ("ls  -l |  wc", "# count\nls -l | wc # them\n", True),
        ("if a; then\n\n  b # why\nfi", "if a; then\nb\nfi\n", True),
        ("[-f a]", "[ -f a ]", False),
        ("[ -f a]", "[ -f a ]", False),
        ("[$a]", "[ $a ]", False),
        ("{ls; }", "{ ls; }", False),
        ("find -exec rm {}\\;", "find -exec rm {} \\;", False),
        ("cut -d -f1 f", "cut -d \\  -f1 f", False),
        ("tr _", "tr _ \\ ", False),
        ("a\\\nb", "a b", False),
        ("ls\r\nls", "ls\nls", False),
        ("echo 'a b'", "echo 'a  b'", False),
        ('echo "$a $b"', 'echo "$a  $b"', False),
        ('echo a"b"', 'echo a "b"', False),
        ("cat <<E\n# a\nE", "cat <<E\n# b\nE", False),
        ("cat <<E\n $a\nE", "cat <<E\n  $a\nE", False),
        ("a\nb", "a b", False),
        ("echo ${a:- x}", "echo ${a:-x}", False),
        ("if (", "if ( x", False),
    ],
)
def test_only_spacing_and_comments_make_no_difference(one, other, same):
    assert (identity((Command(text=one),)) == identity((Command(text=other),))) == same


def test_the_order_of_arguments_makes_no_difference_and_their_types_do():
    def of(**arguments):
        return identity((ToolCall(name="f", arguments=arguments),))

    assert of(a=1, b=2) == of(b=2, a=1) != of(a=True, b=2)
