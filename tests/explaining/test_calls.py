"""Runs of tool calls, in the controlled environments and behind the bridge."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import spanmend
from spanmend.cases.actions import ToolCall, Turn
from spanmend.cases.case import Step
from spanmend.explaining.calls.alignment import Alignment
from spanmend.explaining.calls.changes import changed_run
from spanmend.explaining.calls.evidence import Log, telling_values
from spanmend.explaining.calls.values import are_equal, differences, with_value
from spanmend.settings.flows import ExplainSettings
from spanmend.studies.generation.failures import generate_failure
from tests.helpers import ROOT, cli, explain, run

JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)
CALLS = st.lists(
    st.builds(
        ToolCall,
        name=st.sampled_from("fg"),
        arguments=st.dictionaries(st.sampled_from(["id", "x"]), JSON),
    ),
    max_size=5,
).map(tuple)


@given(JSON, JSON)
def test_setting_every_differing_path_gives_the_needed_value(was, needed):
    now = was
    for path, _, value in differences(was, needed):
        now = with_value(now, path, value)
    assert json.dumps(now, sort_keys=True) == json.dumps(needed, sort_keys=True)
    assert are_equal(was, needed) == (
        json.dumps(was, sort_keys=True) == json.dumps(now, sort_keys=True)
    )


@given(CALLS, CALLS)
def test_every_alignment_gives_the_targets_calls_and_the_last_gives_their_order(ours, theirs):
    calls = dict(enumerate(ours, 1))
    alignment = Alignment(
        len(ours), calls, frozenset(), theirs, lambda call: str(call.arguments.get("id"))
    )
    runs = [
        [each.action.key for each in changed_run(ours, {}, changes)]
        for changes in alignment.candidates()
    ]
    assert all(sorted(each) == sorted(runs[-1]) for each in runs)
    assert runs[-1] == [each.key for each in theirs]


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    kinds = ("tools", "booking")
    failures = [
        generate_failure(kind, "extended", 0, "eval", n) for kind in kinds for n in range(20)
    ]
    cases = (case.model_dump(mode="json") for case, _ in failures)
    return run(ExplainSettings, tmp_path_factory.mktemp("generated"), *cases), failures


def test_generated_failures_are_explained_and_re_execute(generated):
    made, failures = generated
    found = [made.case_folder(case.id).result().explanation for case, _ in failures]
    assert [(each.complete, each.least) for each in found] == [(True, True)] * len(found)
    verified = spanmend.verify(made.path, re_execute=True)
    assert (verified.faults["re_execution"], len(verified.re_executed)) == ([], len(found))


def test_a_planted_wrong_argument_is_found_at_its_step(generated):
    made, failures = generated
    planted = [(case, p.planted[0]) for case, p in failures if len(p.planted) == 1]
    wrong = [(case, fault) for case, fault in planted if fault.kind == "wrong_argument"]
    assert wrong
    for case, fault in wrong:
        causes = made.case_folder(case.id).result().explanation.causes
        assert (causes[0].kind, causes[0].steps) == ("wrong", (fault.step,))


def test_the_mended_run_is_exported_and_passes(generated, tmp_path):
    made, failures = generated
    shown = cli("show", made.path, failures[0][0].task_id, "--format", "case").stdout
    assert explain(tmp_path, json.loads(shown)).ended == "already_passing"


def test_the_views_count_causes_by_tool_and_argument(generated):
    query = spanmend.open_run(generated[0].path).sql
    for row in query("FROM causes_by_argument"):
        named = f"wrong {row['tool']}.{row['argument']}"
        cases = [
            e["cases"] for e in query("FROM signatures") if named in e["signature"].split(" + ")
        ]
        assert sum(cases) == row["cases"] > 0


def test_whole_actions_are_swapped_where_they_have_no_arguments(tmp_path):
    found = explain(tmp_path, ROOT / "examples/bridge").explanation
    assert (found.complete, found.kind in ("missing_call", "wrong_action")) == (True, True)
    assert "balance" in str(found.causes[0].call)


def test_a_value_is_traced_to_where_it_first_appears():
    steps = [
        Step(action="a", output='{"cabin": "basic_economy", "price": 1250.0}'),
        Step(action="b", output=""),
    ]
    turns = [Turn(speaker="user", text="Basic economy, for $1,100.", after=0)]
    log = Log(steps, turns, "Refunds go to gift_card_1.")
    assert log.came_from("cabin", ["basic_economy"], step=2).turn == 1
    assert log.came_from("price", [1250], step=2).step == 1
    assert log.came_from("price", [1250], step=1) is None
    assert log.never_shown([1100, 125, "gift_card_1", "gift_card"]) == (125, "gift_card")
    assert telling_values({"a": [2, "no", True, "HAT1"], "b": "HAT2"}, besides="HAT2") == ["HAT1"]


def test_a_value_that_the_agent_or_the_task_brought_up_did_not_come_from_the_user():
    said = [("assistant", "I can offer $150."), ("user", "Yes, $150, for May 26th, to Oslo.")]
    turns = [Turn(speaker=speaker, text=text, after=0) for speaker, text in said]
    log = Log([Step(action="a", output="")], turns, "", task="Fly to Oslo.")
    assert [log.came_from("x", [each], step=1) for each in (150, "Oslo")] == [None, None]
    assert log.came_from("x", ["2024-05-26"], step=1).turn == 2
    assert log.never_shown([150, "2024-05-26", "2024-05-02"]) == ("2024-05-02",)


WALK = """
from spanmend_bridge import serve

class Walk:
    def __init__(self, config):
        self.upstairs = self.held = self.locked = False

    def step(self, action):
        verb = action.get("name") or action["source"].split()[0]
        self.upstairs = verb == "climb" or (self.upstairs and verb != "stroll")
        self.held |= verb == "take" and self.upstairs and not self.locked
        self.locked |= verb == "lock"
        return 0, ""

    def judge(self):
        return self.held, ""

serve(Walk)
"""


def walk(folder, steps, reference, language):
    def action(text):
        as_call = {"kind": "tool_call", "name": text}
        return as_call if language == "json" else {"kind": "code", "source": text}

    (folder / "world").mkdir()
    (folder / "world/world.py").write_text(WALK)
    case = {
        "id": "walk",
        "environment": {"kind": "bridge", "files": "world", "language": language},
        "steps": [{"action": action(each)} for each in steps],
        "reference": [*map(action, reference)],
    }
    return explain(folder, case).explanation


def test_calls_that_work_only_together_are_moved_together_to_the_step_that_shuts_them_out(tmp_path):
    found = walk(tmp_path, ["note", "stroll", "lock"], ["climb", "take", "note", "lock"], "json")
    assert [(each.tool, each.before) for each in found.causes] == [("climb", 3), ("take", 3)]


def test_a_run_that_only_wandered_has_no_step_to_blame(tmp_path):
    steps = [f"stroll {number}" for number in range(12)]
    found = walk(tmp_path, steps, ["climb up", "take key"], "python")
    assert (found.kind, found.signature) == ("missing_call", "missing climb + missing take")
