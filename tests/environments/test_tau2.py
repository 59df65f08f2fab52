import json
import random
import re
import runpy
from contextlib import closing

import pytest

from spanmend.environments.protocol import open_environment
from spanmend.execution.replayer import Replayer
from spanmend.importers.inputs import read_inputs
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.settings.flows import RepairSettings
from tests.environments.tau2_runs import call, move_to, phone_case, tau2_case
from tests.helpers import ROOT, TAU2_DATA, explain, needs_tau2_data, repair, replay, run

pytestmark = pytest.mark.tau2
TOGGLE = call("toggle_airplane_mode", "user")
ITEM = call("get_item_details", item_id="0")
LOOK_UP = call("find_user_id_by_name_zip", first_name="Noah", last_name="Brown", zip="97000")


@pytest.mark.parametrize("no_snapshots", [False, True])
def test_a_harmful_write_is_deleted(tmp_path, no_snapshots):
    case = tau2_case("retail", [LOOK_UP, move_to("Salem"), LOOK_UP], [LOOK_UP])
    result = repair(tmp_path, case, no_snapshots=no_snapshots)
    assert (result.repair.start, result.repair.length, result.repair.replacement) == (2, 1, ())
    assert not result.search.saw_reference


def test_a_scan_sees_this_runs_writes_and_no_other_runs(tmp_path):
    case = tau2_case("retail", [LOOK_UP, move_to("Salem"), LOOK_UP], [])
    for step, output in zip(
        case["steps"], ["Error: User not found", None, "noah_brown_6181"], strict=True
    ):
        step["output"] = output
    assert [replay(tmp_path, case).ended for _ in range(2)] == ["reproduced"] * 2


def test_a_confirmation_sees_a_write_that_a_scan_makes():
    from spanmend.environments.tau2.fresh import FreshEnvironments

    def hashes_are_equal(change):
        one, other = (fresh := FreshEnvironments("retail"))(), fresh()
        for user in one.tools.db.users.values():
            change(user)
        return one.get_db_hash() == other.get_db_hash()

    assert not hashes_are_equal(lambda user: setattr(user.address, "zip", "0"))
    assert hashes_are_equal(lambda user: None)


def test_in_solo_mode_the_agent_makes_the_users_calls(tmp_path):
    result = repair(tmp_path, phone_case([call("check_status_bar")], [TOGGLE], solo=True))
    assert [(a.name, a.caller) for a in result.repair.replacement] == [
        (TOGGLE["name"], "assistant")
    ]


def test_a_call_that_changes_no_database_still_counts_on_the_action_basis(tmp_path):
    transfer = call("transfer_to_human_agents", summary="help")
    case = phone_case([TOGGLE], [TOGGLE, transfer], basis=["ENV_ASSERTION", "ACTION"])
    result = repair(tmp_path, case)
    assert [action.name for action in result.repair.replacement] == [transfer["name"]]
    assert result.repair.tied_starts == (1, 2)


@pytest.mark.parametrize(
    "options, reason",
    [
        ({"termination": "max_steps"}, "stopped prematurely (max_steps)"),
        ({"basis": ["COMMUNICATE"], "criteria": {"communicate_info": ["327"]}}, "communicate 327"),
        (
            {"basis": ["NL_ASSERTION"], "criteria": {"nl_assertions": ["Is kind."]}},
            "a model judges",
        ),
    ],
)
def test_a_verdict_that_calls_cannot_change_excludes_the_case(tmp_path, options, reason):
    result = repair(tmp_path, tau2_case("retail", [], [move_to("Salem")], **options))
    assert (result.ended, reason in result.reason) == ("excluded", True)


def recorded(action, output, exit_code=0, gold=()):
    case = tau2_case("retail", [action], gold)
    case["steps"][0].update(output=output, exit_code=exit_code)
    return case


@pytest.fixture
def is_1_0():
    from spanmend.environments.tau2.library import registry

    return registry.get_env_constructor("retail")().tools.has_tool(ITEM["name"])


@pytest.mark.parametrize("work", [replay, explain, repair])
def test_a_newer_tool_replays_or_the_reason_names_the_version(tmp_path, is_1_0, work):
    result = work(tmp_path, recorded(ITEM, "Error: Item not found", 1))
    if is_1_0:
        assert result.ended == ("reproduced" if work is replay else "already_passing")
    else:
        assert (result.ended, result.replay, result.explanation) == ("error", None, None)
        assert re.search("step 1 calls get_item_details.*tau2 1.0", result.reason)


def test_a_newer_tool_among_the_gold_actions_is_never_a_call_left_out(tmp_path, is_1_0):
    result = repair(tmp_path, tau2_case("retail", [], [ITEM, move_to("Salem")]))
    if is_1_0:
        assert [action.name for action in result.repair.replacement] == ["modify_user_address"]
    else:
        assert (result.ended, "get_item_details" in result.reason) == ("error", True)


def test_a_call_from_before_its_tool_existed_is_no_divergence(tmp_path, is_1_0):
    result = replay(tmp_path, recorded(ITEM, "Error: Tool 'get_item_details' not found.", 1))
    assert result.ended == ("error" if is_1_0 else "reproduced")
    assert ("before 1.0" in (result.reason or "")) == is_1_0


def test_a_made_up_tool_replays_as_its_refusal_and_a_forks_tool_is_named(tmp_path):
    made_up = recorded(call("refund"), "Error: Tool 'refund' not found.", 1)
    assert replay(tmp_path, made_up).ended == "reproduced"
    result = replay(tmp_path, recorded(call("refund"), "done"))
    assert result.ended == "error"
    assert re.search("calls refund.*version or fork", result.reason)


def test_one_divergent_output_is_too_many(tmp_path):
    case = tau2_case("retail", [call("calculate", expression="2 ** 3")] * 20, [])
    for step in case["steps"]:
        step.update(exit_code=0, output="8")
    assert replay(tmp_path, case).replay.normalisers == ("json",)
    case["steps"][4]["output"] = "9"
    result = replay(tmp_path, case)
    assert (result.ended, result.replay.diverged) == ("diverged", (5,))


@pytest.mark.parametrize("expression", ["9**9**9", "9**(9*999999999)", "((9**999)**999)**999"])
def test_endless_arithmetic_is_refused(tmp_path, expression):
    result = replay(tmp_path, tau2_case("retail", [call("calculate", expression=expression)], []))
    assert (result.ended, "might never end" in result.reason) == ("error", True)


def test_a_task_cannot_call_private_methods(tmp_path):
    initial = [{"env_type": "assistant", "func_name": "__init__", "arguments": {"db": None}}]
    assert "not for tasks" in replay(tmp_path, tau2_case("retail", [], [], initial=initial)).reason


@needs_tau2_data
@pytest.mark.parametrize("name", ["airline_gpt-4.1", "retail_gpt-4.1", "telecom_gpt-4.1-sft_solo"])
def test_the_quick_verdict_is_tau2s_own_on_shuffled_runs(name, monkeypatch):
    """So is that on environments which load only the records that are used."""
    from spanmend.environments.tau2 import grading, library

    def whole(domain, task):
        return library.registry.get_env_constructor(domain)

    chance, verdicts = random.Random(0), set()
    cases = [case for _, case in read_inputs([TAU2_DATA / f"simulations/{name}.json.gz"])]
    for case in chance.sample(cases, 12):
        with closing(open_environment(case, SandboxOptions())) as environment:
            pool = case.actions + environment.reference()
            actions = tuple(chance.sample(pool, chance.randint(len(pool) // 2, len(pool))))
            replayer = Replayer(environment)
            quick = replayer.replay(actions).passed
            assert quick == replayer.replay(actions, confirming=True).passed
            with monkeypatch.context() as patch:
                patch.setattr(grading, "constructor_for", whole)
                assert quick == replayer.replay(actions, confirming=True).passed
            verdicts.add(quick)
    assert verdicts == {True, False}


@needs_tau2_data
@pytest.mark.parametrize("suffix, ids", [("keep", "[0-4]$"), ("strict", "[5-8]$")])
def test_real_simulations_end_as_a_separate_exhaustive_search_found(tmp_path, suffix, ids):
    """A sample of each, for time. The script compares a whole run."""
    disagreements = runpy.run_path(ROOT / "benchmarks/tau2_expected.py")["disagreements"]
    rows = [json.loads(line) for line in (TAU2_DATA / "expected.jsonl").read_text().splitlines()]
    settings = {"suffix": suffix, "filter": ids, "check_runs": 1}
    made = run(RepairSettings, tmp_path, TAU2_DATA / "simulations", **settings)
    sample = [row for row in rows if re.search(ids, row["id"])]
    assert (list(disagreements(made, sample)), len(sample) > 90) == ([], True)
    assert made.manifest().totals.cases + made.manifest().left_out["filter"] == len(rows) == 464
