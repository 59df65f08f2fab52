from spanmend.records.result import Result
from spanmend.records.search import Attempt
from spanmend.reports.span_map import span_map


def attempt(start, passed, snapshots=True, purpose="search"):
    rest = {"length": 1, "proposer": "delete", "reason": ""}
    return Attempt(purpose=purpose, start=start, passed=passed, snapshots=snapshots, **rest)


def ended(how="not_repaired", **fields):
    return Result(id="case", ended=how, finding="", **fields)


def marks(result, *attempts):
    return [strip.marks for _, strip in span_map(attempts, result, 4, range(1, 6))]


def test_a_span_failed_only_if_every_attempt_there_was_judged_to_fail():
    made = [attempt(1, False), attempt(2, False), attempt(2, None), attempt(3, None)]
    assert marks(ended(), *made, attempt(3, True)) == ["fupn"]


def test_attempts_on_snapshots_that_misled_are_no_verdicts():
    made = [attempt(1, False), attempt(2, False), attempt(3, True)]
    assert marks(ended(), *made, attempt(1, False, snapshots=False)) == ["fddn"]
    assert marks(ended("flaky_check"), *made) == ["dddn"]


def test_the_result_alone_can_show_that_snapshots_misled():
    assert marks(ended("out_of_budget", snapshots_misled=True), attempt(1, False)) == ["dnnn"]


def test_so_does_the_warning_in_a_result_of_the_first_release():
    warning = "a winner failed when it was replayed from the start, so the case was searched "
    result = ended("out_of_budget", warnings=(f"{warning}without snapshots",))
    assert marks(result, attempt(1, False)) == ["dnnn"]


def test_a_regenerated_suffix_marks_no_span():
    assert marks(ended(), attempt(1, True, purpose="regenerate")) == []


def test_the_first_releases_step_with_no_verdict_is_known():
    said = {"warnings": ("the timeline has no verdict after step 2: lost",)}
    assert ended(passed_after=(1,), **said).unjudged_after == (2,)
