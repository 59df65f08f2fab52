import asyncio
import shutil

import pytest

import spanmend
from tests.helpers import ROOT, shell_case, write_cases

EXAMPLE = ROOT / "examples/total-price"


def changed(**fields):
    return spanmend.load_cases(EXAMPLE)[0].model_copy(update=fields)


def test_a_case_is_changed_with_plain_values_and_a_run_is_an_input(tmp_path):
    first = spanmend.replay(changed(check={"command": "true"}), out=tmp_path / "a", check_runs=1)
    again = spanmend.replay(first, out=tmp_path / "b")
    assert again.results()["total-price"].replay.check_passed


def test_loaded_cases_are_repaired_verified_and_queried_inside_an_event_loop(tmp_path):
    async def cell():
        cases = spanmend.load_cases(EXAMPLE)
        return spanmend.repair(cases, out=tmp_path / "run", max_span_length=2)

    run = asyncio.run(cell())
    assert run == spanmend.open_run(tmp_path / "run")
    assert (run.report.is_file(), run.rejected) == (True, ())
    found = run.results()["total-price"].repair
    assert run.sql("SELECT start, certificate FROM repairs") == [
        {"start": found.start, "certificate": "exact"}
    ]
    verified = spanmend.verify(run, re_execute=True, sandbox="bubblewrap")
    assert (verified.ok, len(verified.re_executed)) == (True, 1)
    shutil.copy(run.path / "run.json", run.path / "cases/total-price/result.json")
    assert not spanmend.verify(run.path)


@pytest.mark.slow
def test_replay_and_fix_take_paths_and_flags(tmp_path):
    cases = write_cases(
        tmp_path, shell_case({"action": "false", "exit_code": 1}, check="test -e f")
    )
    assert spanmend.replay(cases, out=tmp_path / "a").results()["case"].ended == "reproduced"
    fixed = spanmend.fix([str(cases)], out=tmp_path / "b", fix_command="touch f")
    assert fixed.results()["case"].ended == "repaired"


@pytest.mark.parametrize(
    "call, problem",
    [
        (lambda: spanmend.repair(EXAMPLE, max_span=2), "max_span: unknown field"),
        (lambda: spanmend.repair([]), "inputs"),
        (lambda: spanmend.repair({"id": "a"}), "a dict is no path"),
        (lambda: spanmend.repair(spanmend.load_cases([EXAMPLE]) * 2), "several cases have the id"),
        (lambda: spanmend.replay(changed(check={"cmd": "true"})), "check.command"),
        (lambda: spanmend.load_cases(ROOT / "absent.json"), "absent.json"),
        (lambda: spanmend.open_run(EXAMPLE), "not a run folder"),
    ],
)
def test_a_mistake_raises_one_kind_of_error_that_names_it(call, problem):
    with pytest.raises(spanmend.SpanmendError, match=problem):
        call()
