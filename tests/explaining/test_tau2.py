"""tau2's runs, confirmed by its own evaluators."""

import json
import runpy

import pytest

import spanmend
from spanmend.settings.flows import ExplainSettings
from tests.environments.tau2_runs import call, move_to, tau2_case
from tests.helpers import ROOT, TAU2_DATA, cli, explain, needs_tau2_data, repair, run

pytestmark = pytest.mark.tau2

ORDER = {"order_id": "#W5918442"}
CANCEL = call("cancel_pending_order", **ORDER, reason="no longer needed")
LOOK = call("get_order_details", **ORDER)
PLACE = {"address1": "1 Elm St", "address2": "", "city": "Salem", "state": "OR", "country": "USA"}
SEND_TO = call("modify_pending_order_address", **ORDER, **PLACE, zip="97000")


def turns(*said):
    return [{"speaker": speaker, "text": text, "after": after} for speaker, text, after in said]


def test_a_call_that_a_later_one_would_overwrite_is_wrong_and_repair_agrees(tmp_path):
    dialogue = turns(("user", "Hello. I now live in Bend.", 0), ("assistant", "Done.", 1))
    case = tau2_case("retail", [move_to("Bend")], [move_to("Salem")], dialogue=dialogue)
    result = repair(tmp_path, case)
    (cause,) = result.explanation.causes
    assert cause.model_dump()["arguments"] == {"city": {"was": "Bend", "needed": "Salem"}}
    assert (cause.came_from.turn, result.explanation.signature) == (
        1,
        "wrong modify_user_address.city",
    )
    assert [name.rpartition(".")[2] for name in result.explanation.records] == ["city"]
    assert (result.repair.length, "no step is shown to be to blame" in result.finding) == (0, False)


def test_a_refused_call_was_an_attempt(tmp_path):
    refused = call("cancel_pending_order", **ORDER, reason="too dear")
    made = run(ExplainSettings, tmp_path, tau2_case("retail", [LOOK, refused], [CANCEL]))
    shown = cli("show", made.path, *made.cases_by_id()).stdout
    assert '-reason: "too dear"\n  +reason: "no longer needed"' in shown
    assert "Step 2 was refused:\n   Error: Invalid reason" in shown


def test_a_missing_call_names_the_step_that_shuts_it_out(tmp_path):
    dialogue = turns(
        ("user", "Cancel it.", 0), ("assistant", "Looked.", 1), ("assistant", "Bye.", 2)
    )
    case = tau2_case("retail", [LOOK, CANCEL], [SEND_TO, CANCEL], dialogue=dialogue)
    (folder,) = (made := run(ExplainSettings, tmp_path, case)).case_folders()
    (cause,) = folder.result().explanation.causes
    assert (cause.kind, cause.before, cause.tried_instead) == ("missing", 2, 2)
    exported = json.loads(cli("show", made.path, case["id"], "--format", "case").stdout)
    assert [turn["after"] for turn in exported["environment"]["dialogue"]] == [0, 2, 3]


def test_an_insertion_that_works_anywhere_is_given_no_place(tmp_path):
    result = repair(tmp_path, tau2_case("retail", [LOOK, LOOK], [CANCEL]))
    assert "Adding 1 action anywhere" in result.finding and "before step" not in result.finding


def test_with_no_target_calls_are_only_dropped(tmp_path):
    case = tau2_case("retail", [move_to("Salem"), CANCEL], [move_to("Salem")])
    found = explain(tmp_path, case, no_reference=True).explanation
    assert (found.kind, found.causes[0].steps, found.causes[0].target) == (
        "extra_call",
        (2,),
        "earlier_state",
    )
    result = explain(tmp_path, tau2_case("retail", [LOOK], [CANCEL]), no_reference=True)
    assert (result.ended, "passing run of the same task" in result.reason) == ("unexplained", True)


def test_a_run_that_was_cut_off_stays_excluded_and_has_its_kind(tmp_path):
    result = explain(tmp_path, tau2_case("retail", [LOOK], [CANCEL], termination="max_steps"))
    assert (result.ended, result.explanation.kind) == ("excluded", "stopped_early")


@needs_tau2_data
def test_real_simulations_have_the_causes_that_a_separate_search_found(tmp_path):
    file = TAU2_DATA / "simulations/airline_claude-sonnet-4-5.json.gz"
    made = spanmend.explain(file, out=tmp_path / "run")
    results, as_listed = (
        made.results(),
        runpy.run_path(ROOT / "benchmarks/tau2_causes.py")["as_listed"],
    )
    rows = map(json.loads, (TAU2_DATA / "causes.jsonl").read_text().splitlines())
    rows = [row for row in rows if row["id"] in results and row["smallest_sets"]]
    assert len(rows) > 10
    for row in rows:
        theirs = [{(*change.values(),) for change in each} for each in row["smallest_sets"]]
        assert as_listed(results[row["id"]].explanation) in theirs
    (row,) = made.sql("SELECT DISTINCT model, trial FROM cases WHERE task_id IS NOT NULL")
    assert ("sonnet" in row["model"], row["trial"]) == (True, 0)
