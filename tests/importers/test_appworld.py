"""The sample is what AppWorld's engine logged on our own task; see environments/test_appworld."""

import pytest

from spanmend.importers.protocol import Rejected
from tests.environments.appworld_runs import FAILED_RUN, TASK
from tests.helpers import DATA
from tests.importers.reading import read_path

SAMPLE = (DATA / "appworld_environment_io.md").read_text()
HEADING = f"### Environment Interaction 7\n{'-' * 76}"


def write_output(folder, text=SAMPLE, failures=None):
    task = folder / "react/tasks" / TASK
    files = {"logs/environment_io.md": text, "logs/api_calls.jsonl": "", "dbs/gmail.jsonl": ""}
    if failures is not None:
        files["evaluation/report.md"] = f"Num Passed Tests : 1\nNum Failed Tests : {failures}\n"
    for name, content in files.items():
        (task / name).parent.mkdir(parents=True, exist_ok=True)
        (task / name).write_bytes(content.encode())
    return task / "logs/environment_io.md"


@pytest.mark.parametrize(("failures", "outcome"), [(None, None), (0, "passed"), (2, "failed")])
def test_an_experiment_gives_one_case_a_task(tmp_path, failures, outcome):
    log = write_output(tmp_path, failures=failures)
    [case] = read_path(tmp_path)
    assert [case] == read_path(log)
    assert (case.id, case.environment.task, case.outcome) == (f"react-{TASK}", TASK, outcome)
    assert [action.source for action in case.actions] == FAILED_RUN
    assert [step.exit_code for step in case.steps] == [0, 1, 0]
    assert case.steps[0].output == '["Salem", "Eugene"]'
    assert not case.warnings


@pytest.mark.parametrize(("old", "new"), [("\n", "\r\n"), ("Environment Interaction", "Execution")])
def test_other_spellings_give_the_same_steps(tmp_path, old, new):
    [case] = read_path(write_output(tmp_path))
    assert read_path(write_output(tmp_path, SAMPLE.replace(old, new))) == [case]


@pytest.mark.parametrize("printed", ["", "```", HEADING, "a\n```\n\n```\nb"])
def test_an_output_may_look_like_the_log(tmp_path, printed):
    [case] = read_path(write_output(tmp_path, SAMPLE.replace('["Salem", "Eugene"]', printed)))
    assert [action.source for action in case.actions] == FAILED_RUN
    assert case.steps[0].output == printed
    assert bool(case.warnings) == ("\n" in printed)


def test_a_cut_log_keeps_its_whole_steps_and_loses_its_outcome(tmp_path):
    [case] = read_path(write_output(tmp_path, SAMPLE[:-60], failures=0))
    assert (len(case.steps), case.outcome) == (2, None)
    assert "cut off" in case.warnings[0]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (SAMPLE.replace("```python", "", 1), "interaction 1 is not a block"),
        (SAMPLE.replace("Interaction 1", "Interaction 4"), "does not begin with interaction 1"),
        ("", "empty"),
    ],
    ids=["fence", "number", "empty"],
)
def test_a_damaged_log_is_rejected(tmp_path, text, problem):
    [rejected] = read_path(write_output(tmp_path, text))
    assert isinstance(rejected, Rejected)
    assert problem in rejected.problem


def test_a_moved_log_is_named_after_its_task(tmp_path):
    (log := tmp_path / f"{TASK}.md").write_text(SAMPLE)
    [case] = read_path(log)
    assert case.environment.task == TASK
    assert TASK in case.warnings[0]
