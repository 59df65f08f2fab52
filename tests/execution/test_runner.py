import pytest

from spanmend.cases.actions import Command
from spanmend.environments.protocol import Verdict
from spanmend.execution.replacement import SpanReplacement, combine
from spanmend.proposers.protocol import Span
from spanmend.redaction.environment import RedactingLive
from spanmend.redaction.redactor import Redactor
from tests.search.counter import Arithmetic, Number, Search

STEPS = ["inc", "reset", "inc", "look", "reset"]


def change(start, length, *texts):
    return SpanReplacement(Span(start, length), tuple(Command(text=t) for t in texts), "test")


def test_an_attempt_may_replace_several_spans():
    runner = Search(Arithmetic(goal=4), STEPS, []).runner
    first, second = change(2, 1), change(5, 1, "double")
    assert [runner.attempt((each,)).passed for each in (first, second)] == [False, False]
    assert runner.attempt((first, second)).passed
    assert [seen.output for seen in runner.confirm((first, second)).observations] == [
        "",
        "",
        "2",
        "",
    ]


def test_replacements_join_into_the_span_that_covers_them():
    recorded = change(1, 0, *STEPS).actions
    parts = change(1, 0, "square"), change(2, 1), change(3, 0, "double"), change(4, 1, "inc")
    assert combine(parts, recorded) == change(1, 4, "square", "inc", "double", "inc", "inc")
    with pytest.raises(ValueError, match="does not end before"):
        combine((change(2, 2), change(3, 1)), recorded)


def test_an_attempt_is_charged_and_run_once_unless_it_is_wanted_anew():
    runner = Search(Arithmetic(goal=4), STEPS, []).runner
    made = [runner.attempt((change(2, 1),), anew=anew) for anew in (False, False, True)]
    assert ([bool(each.playback) for each in made], runner.attempts) == ([True, False, True], 1)


def test_the_timeline_keeps_whole_verdicts_and_says_where_it_has_none(monkeypatch):
    plain = Number.judge

    def judge(self):
        tests = {"is_odd": "passed" if self.value % 2 else "failed"}
        return plain(self).model_copy(update={"tests": tests})

    monkeypatch.setattr(Number, "judge", judge)
    timeline = Search(Arithmetic(1, unjudgeable={2}), ["inc", "inc", "inc"], []).runner.timeline
    odd = {steps: verdict.tests["is_odd"] for steps, verdict in timeline.verdicts.items()}
    assert odd == {0: "failed", 1: "passed", 3: "passed"}
    assert (timeline.passed_after, timeline.unjudged) == ((1,), {2: "the sandbox broke"})


def test_a_secret_in_a_tests_name_is_redacted(monkeypatch):
    named = Verdict(passed=False, tests={"test_login[s3cretValue99]": "failed"})
    monkeypatch.setattr(Number, "judge", lambda self: named)
    live = RedactingLive(Arithmetic(1).start(), Redactor({"TOKEN": "s3cretValue99"}))
    ((name, result),) = live.judge().tests.items()
    assert (name.startswith("test_login["), "s3cret" in name, result) == (True, False, "failed")
