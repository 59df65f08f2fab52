"""Sealed explanations become a benchmark, whose labels are kept from the judge."""

import json
import shutil

import pytest

from spanmend.errors import InputError
from spanmend.files import file_digest
from spanmend.learning.benchmark import Labels, ShownFailure, build_benchmark
from spanmend.learning.files import read_lines
from spanmend.learning.settings import DatasetSettings
from spanmend.settings.flows import ExplainSettings, RepairSettings, ReplaySettings
from spanmend.sql.database import open_database
from tests.environments.tau2_runs import move_to, tau2_case
from tests.helpers import cli, run, shell_case
from tests.learning.failures import saved_it_uncleaned
from tests.models.scripted import Answer, serving

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


@pytest.fixture(scope="module")
def explained(tmp_path_factory):
    greets = {"check": "grep -q bonjour f", "reference": ["echo bonjour > f"]}
    removes = {"action": "rm f", "said": "I tidy up."}
    cases = (
        shell_case("seq 3", "echo hello > f", id="wrong-word", **greets) | {"task": "Greet"},
        shell_case("ls", "true", id="left-undone", **greets) | {"task": "Greet"},
        shell_case("touch f", removes, "ls", id="undid-it", check="test -e f") | {"task": "Make f"},
        shell_case("ls", id="passes", check="true"),
        shell_case("ls", id="hopeless", check="false"),
        shell_case(f"echo {SECRET} > f", id="leaks", **greets),
        saved_it_uncleaned("users", "plot"),
    )
    with serving() as model:
        model.decide = lambda request: Answer('{"pick": 1}')
        settings = {"pick": "always", "check_runs": 1, **model.settings()}
        return run(ExplainSettings, tmp_path_factory.mktemp("explained"), *cases, **settings)


def benchmark_of(out, *runs, **settings):
    """Give the description, and by case its failure and its labels."""
    paths = [str(getattr(each, "path", each)) for each in runs]
    built = build_benchmark(DatasetSettings(runs=paths, out=str(out), for_judges=True, **settings))
    shown = {each.id: each for each in read_lines(out / "failures.jsonl", ShownFailure)}
    labels = read_lines(out / "labels.jsonl", Labels)
    assert [*shown] == [each.id for each in labels]
    return built, {each.case: (shown[each.id], each) for each in labels}


def test_the_labels_are_the_sealed_explanations(explained, tmp_path):
    description, lines = benchmark_of(tmp_path, explained)
    blamed = {case: [*labels.blamed_steps] for case, (_, labels) in lines.items()}
    assert blamed == {"wrong-word": [2], "left-undone": [], "undid-it": [2], "users-plot": [3]}
    with open_database(explained) as database:
        rows = database.rows("SELECT id, blamed_steps FROM explanation_picks")
    assert blamed == {row["id"]: row["blamed_steps"] for row in rows if row["id"] in blamed}
    for case, (_, labels) in lines.items():
        sealed = explained.case_folder(case).result().explanation
        for field in ("kind", "signature", "causes", "complete", "least"):
            assert getattr(labels, field) == getattr(sealed, field)
        assert labels.run == file_digest(explained.path / "record.cbor")
    assert description.share_by_chance == pytest.approx((1 / 2 + 1 / 3 + 1 / 3) / 3)
    assert sorted(description.left_out.values()) == [1, 1, 1]


def test_a_judge_sees_the_run_and_nothing_of_its_labels(explained, tmp_path):
    _, lines = benchmark_of(tmp_path, explained)
    assert lines["wrong-word"][0].steps[0].output == "1\n2\n3"
    assert lines["undid-it"][0].steps[1].said == "I tidy up."
    for word in ("bonjour", "test -e", "wrong", "undid", "harmful"):
        assert word not in (tmp_path / "failures.jsonl").read_text()
    assert not any(SECRET in each.read_text() for each in tmp_path.iterdir())
    for name in ("README.md", "labels.jsonl"):
        assert "execution-labelled" in (text := (tmp_path / name).read_text())
        assert "hand" not in text


@pytest.mark.tau2
def test_a_tau2_failure_has_its_dialogue(tmp_path):
    turn = {"speaker": "user", "text": "I have moved.", "after": 0}
    case = tau2_case("retail", [move_to("Salem")], [move_to("Bend")], dialogue=[turn])
    _, lines = benchmark_of(tmp_path / "out", run(ExplainSettings, tmp_path, case))
    shown, labels = lines["case"]
    assert [each.model_dump() for each in shown.dialogue] == [turn]
    assert labels.signature == "wrong modify_user_address.city"
    assert "Bend" not in shown.model_dump_json()


def test_a_failure_counts_once_and_a_task_stays_in_one_split(explained, tmp_path):
    cases = [saved_it_uncleaned("users", each) for each in ("plot", "count")]
    repaired = run(RepairSettings, tmp_path, *cases)
    seen = set()
    for share in (0, 0.5, 1):
        description, lines = benchmark_of(tmp_path / "out", explained, repaired, eval_share=share)
        seen.add(split := lines["wrong-word"][1].split)
        assert split == lines["left-undone"][1].split
    assert seen == {"train", "eval"}
    assert description.left_out["it is the same failure as an earlier one"] == 1
    assert "users-count" in lines


def test_a_changed_run_or_one_with_no_explanations_is_refused(explained, tmp_path):
    copy = shutil.copytree(explained.path, tmp_path / "copy")
    result = copy / "cases/undid-it/result.json"
    result.write_text(result.read_text().replace('"step": 2', '"step": 1'))
    with pytest.raises(InputError, match="it has changed since it was sealed"):
        benchmark_of(tmp_path / "out", copy)
    replayed = run(ReplaySettings, tmp_path, saved_it_uncleaned("users", "plot"))
    with pytest.raises(InputError, match="a run of replay, not of explain or repair"):
        benchmark_of(tmp_path / "out", replayed)
    assert not (tmp_path / "out").exists()


def test_the_command_replaces_only_its_own_files(explained, tmp_path):
    command = ("dataset", explained.path, "--for-judges", "--out", out := tmp_path / "out")
    made = cli(*command)
    assert made.returncode == 0 and "4 failures, execution-labelled" in made.stdout
    assert "is not empty" in cli(*command[:-1], tmp_path).stderr
    assert "is no dataset" in cli("dataset", explained.path, "--out", out).stderr
    (out / "README.md").write_text("My own card.")
    refused = cli(*command, "--output-chars", 10)
    assert refused.returncode == 2 and "README.md has changed" in refused.stderr
    assert (out / "README.md").read_text() == "My own card."
    assert json.loads((out / "benchmark.json").read_text())["output_chars"] == 1000


@pytest.mark.parametrize("flags", [("--sets", "mrs"), ("--max-attempts", 5), ("--allow-network",)])
def test_a_flag_for_training_sets_is_refused(tmp_path, flags):
    refused = cli("dataset", "run", "--for-judges", *flags, cwd=tmp_path)
    assert refused.returncode == 2 and f"{flags[0]} would have no effect" in refused.stderr
