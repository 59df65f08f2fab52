"""Sealed repairs become matched sets, and no held-out task is in a training file."""

import json
import shutil
from pathlib import Path

import pytest

from spanmend.errors import InputError
from spanmend.files import file_digest
from spanmend.flows.plain import study_plainly
from spanmend.learning.evaluation import judge_reply
from spanmend.learning.files import Example, HeldOut, Preference, read_lines
from spanmend.learning.sources import SourceRun
from spanmend.records.folder import RunFolder
from spanmend.settings.common import SandboxSettings
from spanmend.settings.flows import RepairSettings
from spanmend.studies.settings import ControlledSettings
from spanmend.tuned.weights import Completion
from tests.environments.tau2_runs import move_to, tau2_case
from tests.helpers import cli, run, shell_case
from tests.learning.failures import ANSWER, dataset_of, saved_it_uncleaned

pytestmark = pytest.mark.slow
SETS = ("single_step", "mrs", "whole_suffix", "full_restart")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    out = str(tmp_path_factory.mktemp("study"))
    settings = ControlledSettings(seeds=[3], train_count=24, eval_count=16, max_steps=8, out=out)
    return RunFolder(Path(study_plainly(settings)))


@pytest.fixture(scope="module")
def dataset(study, tmp_path_factory):
    return dataset_of(tmp_path_factory.mktemp("data"), study)


def examples(dataset, name, split="train"):
    return read_lines(dataset.file(name, split), Example)


def judged(run, case_id, message):
    case = run.cases_by_id()[case_id].case()
    return judge_reply(
        Completion(message.content, False), case, SourceRun(run.path, SandboxSettings())
    )


def test_the_sets_hold_the_same_failures_and_name_their_seal(study, dataset):
    for split in ("train", "eval"):
        asked = [[(e.case, e.messages[:2]) for e in examples(dataset, s, split)] for s in SETS]
        assert asked[0] and all(each == asked[0] for each in asked)
    description = dataset.description()
    assert sum(description.examples.values()) + sum(description.left_out.values()) == 40
    assert description.held_out > description.examples["eval"]  # matching does not ease the test
    seals = {(each.run, each.certificate) for each in examples(dataset, "mrs")}
    assert seals == {(file_digest(study.path / "record.cbor"), "exact")}


@pytest.mark.parametrize("name", SETS)
def test_each_answer_recovers_and_is_the_unit_that_the_study_measured(study, dataset, name):
    for example in examples(dataset, name, "eval"):
        found = judged(study, example.case, example.messages[-1])
        unit = study.cases_by_id()[example.case].line().measures.units[name]
        assert found.outcome == "recovered"
        assert (found.span.start, found.span.length) == (unit.start, unit.replaced)


def test_a_rejected_answer_fails_when_it_is_executed(study, dataset):
    pairs = read_lines(dataset.file("preferences", "eval"), Preference)
    assert {judged(study, p.case, *p.chosen).outcome for p in pairs} == {"recovered"}
    assert {judged(study, p.case, *p.rejected).outcome for p in pairs} == {"failed"}


def test_no_task_leaks_through_another_run_or_another_id(study, tmp_path):
    cases = {id: each.case() for id, each in study.cases_by_id().items() if each.result().repair}
    twins = [
        case.model_dump(mode="json")
        | {"id": f"twin-{id}-{n}", "task_id": task_id}
        | {"steps": [{"action": {"kind": "tool_call", "name": "status"}}] * n}
        for id, case in [*cases.items()][:2]
        for n, task_id in enumerate([case.task_id, None, "renamed"], 1)
    ]
    again = run(RepairSettings, tmp_path, *twins)
    dataset = dataset_of(tmp_path, study, again, eval_share=0, sets="mrs")

    def tasks(lines):
        return {line.messages[1].content.split("\n")[0] for line in lines}

    held_out = read_lines(dataset.held_out_file, HeldOut)
    assert tasks(examples(dataset, "mrs")).isdisjoint(tasks(examples(dataset, "mrs", "eval")))
    assert sum(each.case.startswith("twin") for each in held_out) == 2
    assert dataset.description().left_out["its task is held out under another id"] == 4


def test_more_runs_move_no_task_and_a_failure_counts_once(alike, tmp_path):
    few = run(
        RepairSettings, tmp_path, *(saved_it_uncleaned("users", s) for s in ("count", "plot"))
    )
    alone, both = (
        dataset_of(tmp_path / str(len(runs)), *runs, eval_share=0.5)
        for runs in ([few], [few, alike])
    )
    for split in ("train", "eval"):
        assert set(examples(alone, "mrs", split)) <= set(examples(both, "mrs", split))
    assert both.description().left_out == {"it is the same failure as an earlier one": 2}
    assert {each.messages[-1].content for each in examples(both, "mrs")} == {ANSWER}


def test_a_shell_run_gives_every_set_even_with_no_reference(tmp_path):
    case = shell_case("echo a > f", "rm f", "ls", "cat <<E\nb\nE", check="test -f f")
    dataset = dataset_of(tmp_path, run(RepairSettings, tmp_path, case), eval_share=0)
    answers = [examples(dataset, name)[0].messages[-1].content for name in SETS]
    assert answers == [
        *["start 2, length 1"] * 2,
        "start 2, length 3",
        'start 1, length 4\n1 $ echo a > f\n2 $ ls\n3 "cat <<E\\nb\\nE"',
    ]


@pytest.mark.tau2
def test_a_tau2_run_gives_tool_calls(tmp_path):
    case = tau2_case("retail", [move_to("Salem")], [move_to("Bend")])
    repaired = run(RepairSettings, tmp_path, case)
    (example,) = examples(dataset_of(tmp_path, repaired, eval_share=0), "full_restart")
    assert (
        'modify_user_address(user_id="noah_brown_6181", city="Bend"' in example.messages[2].content
    )
    assert judged(repaired, "case", example.messages[2]).outcome == "recovered"


def test_a_certificate_off_the_allow_list_is_left_out(alike, tmp_path, monkeypatch):
    monkeypatch.setattr("spanmend.learning.dataset._ADMITTED", ("shortest_found",))
    with pytest.raises(InputError, match="9: its certificate is exact"):
        dataset_of(tmp_path, alike)
    line = {"case": "a", "run": "b", "tasks": ["c"], "certificate": "recovered", "prompt": []}
    (file := tmp_path / "lines").write_text(json.dumps(line))
    with pytest.raises(InputError, match="line 1: certificate"):
        read_lines(file, HeldOut)


def test_a_changed_or_unfinished_run_is_refused(alike, tmp_path):
    copy = shutil.copytree(alike.path, tmp_path / "copy")
    result = copy / "cases/users-plot/result.json"
    result.write_text(result.read_text().replace('"start": 3', '"start": 2'))
    with pytest.raises(InputError, match=r"result\.json: it has changed since it was sealed"):
        dataset_of(tmp_path, copy)
    (copy / "record.cbor").unlink()
    with pytest.raises(InputError, match="not sealed"):
        dataset_of(tmp_path, copy)
    assert not (tmp_path / "dataset").exists()


def test_the_command_writes_nothing_among_other_files(alike, tmp_path):
    made = cli("dataset", alike.path, "--sets", "mrs", "--out", tmp_path / "data")
    assert (made.returncode, "Held out for `evaluate`" in made.stdout) == (0, True)
    refused = cli("dataset", alike.path, "--out", tmp_path)
    assert (refused.returncode, "is not empty" in refused.stderr) == (2, True)
