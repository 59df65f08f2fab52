import json
import shutil
from pathlib import Path

import pytest

from spanmend.importers.benchmarks.tau2 import Tau2Results
from spanmend.importers.inputs import read_inputs
from spanmend.importers.protocol import Log, Rejected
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
    assert [step.parallel for step in case.steps] == [None, True, None]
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


def as_folder(folder, document, *, indexed=True):
    """Lay a run out as tau2 1.0 does."""
    (folder / "simulations").mkdir(parents=True)
    shared = {name: value for name, value in document.items() if name != "simulations"}
    index = [{"id": each["id"], "task_id": 7, "trial": 0} for each in document["simulations"]]
    shared["simulation_index"] = index if indexed else None
    (folder / "results.json").write_text(json.dumps(shared))
    for each in document["simulations"]:
        (folder / f"simulations/{each['id']}.json").write_text(json.dumps({"ticks": None, **each}))
    return folder


def found_in(*paths):
    return [each if isinstance(each, Rejected) else each[1] for each in read_inputs(paths)]


TWO = results(*SAMPLE["simulations"], simulation("b"))


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("given", ["run", "run/results.json", "run/simulations", "."])
def test_a_folder_gives_each_simulation_once_as_one_file_does(tmp_path, given, indexed):
    as_folder(tmp_path / "run", TWO, indexed=indexed)
    assert found_in(tmp_path / given) == cases(TWO)


def test_a_simulations_file_is_read_with_the_results_above_it(tmp_path, monkeypatch):
    monkeypatch.chdir(as_folder(tmp_path, TWO) / "simulations")
    assert found_in(Path("b.json")) == cases(TWO)[1:]
    (tmp_path / "results.json").write_text(json.dumps(results(domain="retail")))
    assert found_in(Path("b.json"))[0].environment.domain == "retail"
    (tmp_path / "results.json").unlink()
    assert "there is no ../results.json" in found_in(Path("b.json"))[0].problem


def test_a_lost_or_broken_simulation_is_an_error_that_costs_only_itself(tmp_path):
    run = as_folder(tmp_path / "run", results(*map(simulation, "abcd")))
    (run / "simulations/a.json").unlink()
    (run / "simulations/b.json").write_text('{"id": ')
    (run / "simulations/c.json").rename(tmp_path / "c.json")
    (run / "simulations/c.json").symlink_to(tmp_path / "c.json")
    lost, broken, outside, whole = found_in(run / "results.json")
    assert "simulations/a.json is missing" in lost.problem
    assert (broken.where[-6:], broken.problem[:14]) == ("b.json", "not valid JSON")
    assert "outside the run's folder" in outside.problem
    assert (whole.id, lost.harmless or broken.harmless or outside.harmless) == ("d", False)


def test_a_walk_names_each_fault_once_and_leaves_out_verbose_logs(tmp_path):
    as_folder(tmp_path, results(simulation("a", reply("9", "")), simulation("b")))
    (tmp_path / "artifacts/task_7/sim_b").mkdir(parents=True)
    (tmp_path / "artifacts/task_7/sim_b/sim_status.json").write_text('{"status": "used"}')
    assert found_in(tmp_path) == found_in(tmp_path / "results.json")


def test_results_with_no_simulation_anywhere_are_an_error(tmp_path):
    shutil.rmtree(as_folder(tmp_path, TWO, indexed=False) / "simulations")
    assert "there are none" in found_in(tmp_path / "results.json")[0].problem


@pytest.mark.parametrize(
    "document, name",
    [
        (results({**simulation("a"), "messages": None, "ticks": []}), "voice"),
        ({**SAMPLE, "info": {**SAMPLE["info"], "audio_native_config": {"model": "m"}}}, "voice"),
        (results(simulation("a"), domain="banking_knowledge"), "banking_knowledge"),
    ],
)
def test_voice_and_banking_runs_are_refused_by_name(tmp_path, document, name):
    [refused] = read(tmp_path, document)
    assert f"tau2's {name} runs are not read" in refused.problem
    run = as_folder(tmp_path / "run", document)
    assert [each.problem for each in found_in(run / "simulations/a.json")] == [refused.problem]


def test_a_simulation_that_tau2_could_not_run_is_not_held_against_the_agent():
    lost = {**simulation("a"), "termination_reason": "infrastructure_error", "reward_info": None}
    assert "infrastructure_error" in cases(results(lost))[0].excluded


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
