import json
from pathlib import Path

import pytest

from spanmend.importers.benchmarks.tau2 import Tau2Results
from spanmend.importers.inputs import read_inputs
from spanmend.importers.protocol import Log
from tests.helpers import TAU2_DATA, needs_tau2_data
from tests.importers.reading import read
from tests.importers.results_files import calls, reply, results, simulation

SAMPLE = results(simulation("a", calls("user", ("1", "f")), reply("1", "ok")))


def cases(document):
    return list(Tau2Results().cases(Log(document, Path("file"), "file")))


def test_calls_meet_their_replies_though_ids_repeat():
    messages = (
        {"role": "assistant", "content": "Hello."},
        calls("assistant", ("1", "first"), ("1", "second")),
        reply("1", "one"),
        reply("1", "two", error=True),
        calls("user", ("1", "third")),
        {"role": "tool", "tool_messages": [reply("1", "three")]},
        calls("assistant", ("2", "never_ran")),
    )
    (case,) = cases(results(simulation("a", *messages)))
    assert [(s.action.name, s.action.caller, s.exit_code, s.output) for s in case.steps] == [
        ("first", "assistant", 0, "one"),
        ("second", "assistant", 1, "two"),
        ("third", "user", 0, "three"),
    ]
    assert case.outcome == "failed"
    assert [(turn.speaker, turn.text, turn.after) for turn in case.environment.dialogue] == [
        ("assistant", "Hello.", 0)
    ]


def test_solo_mode_is_taken_from_the_agent():
    assert cases(results(simulation("a"), agent="llm_agent_solo"))[0].environment.solo
    assert not cases(results(simulation("a")))[0].environment.solo


@pytest.mark.parametrize(
    "reward, excluded",
    [
        ({"action_checks": [{"action": {"name": "reboot_device", "arguments": {}}}]}, False),
        ({"action_checks": [{"action": {"name": "other", "arguments": {}}}]}, True),
        ({"info": {"action": {"note": "No actions to evaluate"}}}, True),
        ({}, False),
    ],
)
def test_a_task_that_is_not_the_graded_one_excludes_the_case(reward, excluded):
    (case,) = cases(results(simulation("a", **reward)))
    assert ("does not match its grading" in (case.excluded or "")) == excluded


def test_a_bad_simulation_costs_only_itself():
    unknown_task = {**simulation("a"), "task_id": "8"}
    one, two, good = cases(results(unknown_task, simulation("b", reply("9", "")), simulation("c")))
    assert str(one).startswith("file, simulation 1: task_id")
    assert str(two).startswith("file, simulation 2: messages[1].id")
    assert good.id == "c"


def test_a_reply_lost_in_mid_dialogue_is_never_passed_over():
    (rejected,) = cases(results(simulation("a", calls("user", ("1", "f")), calls("user"))))
    assert rejected.problem == "messages[2]: the reply to f is missing"


def test_a_wrongly_typed_task_is_named():
    document = results(simulation("a"))
    document["tasks"][0]["initial_state"] = 5
    assert cases(document)[0].problem.startswith("task '7': initial_state")


def test_an_unknown_domain_is_refused(tmp_path):
    assert "domain_name" in read(tmp_path, results(simulation("a"), domain="banking"))[0].problem


@needs_tau2_data
def test_real_files_give_the_counted_steps():
    rows = map(json.loads, (TAU2_DATA / "expected.jsonl").read_text().splitlines())
    read = [case for _, case in read_inputs([TAU2_DATA / "simulations"])]
    assert {c.id: len(c.steps) for c in read} == {row["id"]: row["steps"] for row in rows}
    assert not any(case.excluded for case in read)


@needs_tau2_data
def test_the_real_file_with_wrong_task_ids_keeps_its_one_true_case():
    read = [case for _, case in read_inputs([TAU2_DATA / "wrong-task-ids"])]
    assert len(read) == 50
    assert [case.environment.task["id"] for case in read if not case.excluded] == ["10"]
