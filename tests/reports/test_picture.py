from spanmend.records.explanation import Broke, Explanation, State
from spanmend.records.replay import ReplaySummary
from spanmend.records.result import Result
from spanmend.reports.picture import as_text, picture_of
from tests.helpers import explain, shell_case


def drawn(steps, **fields):
    replay = ReplaySummary.model_construct(check_passed=False)
    return as_text(picture_of(Result.model_construct(replay=replay, **fields), steps)).split("\n")


def state(after, *passing, known="judged"):
    return State(after=after, known=known, passed=False, passing=passing)


def test_it_has_the_verdicts_the_writes_and_the_causes_of_a_real_run(tmp_path):
    steps = ("ls", "echo good > f", "cat f", "echo bad > f", "cat f")
    result = explain(tmp_path, shell_case(*steps, check="grep -q good f"))
    assert as_text(picture_of(result, 5)).split("\n")[:4] == [
        "after step       0",
        "the check        FFPPBF",
        "steps that wrote   w w",
        "causes               C",
    ]


def test_tests_that_fared_alike_share_a_row_and_guesses_are_marked():
    timeline = (state(0, "c"), state(1, "c", known="guessed"), state(2, known="unjudged"), state(3))
    found = Explanation(kind="unexplained", failing=("a", "b", "c"), timeline=timeline)
    assert [line.split()[-1] for line in drawn(4, explanation=found)[1:4]] == [
        "Ff?FF",
        "Pp?FF",
        "Ff?FF",
    ]
    assert drawn(4, explanation=found)[1].startswith("a and b ")


def test_a_long_run_fits_and_keeps_its_breaking_step():
    broke = (Broke(step=4001, tests=("a",), noticed_at=None),)
    timeline = (state(0, "a"), state(4001))
    found = Explanation(kind="regression", failing=("a",), timeline=timeline, broke=broke)
    lines = drawn(5000, explanation=found)
    assert (max(map(len, lines)) <= 90, lines[1].count("B")) == (True, 1)
    assert lines[-1].endswith("a column is 84 steps")


def test_a_repairs_timeline_is_drawn_with_no_explanation():
    assert drawn(3, passed_after=(1,), unjudged_after=(2,))[1].split()[-1] == "FP?F"
