"""Only execution makes an answer a recovery, and the tables count what was stored."""

import subprocess
import sys

import pytest

from spanmend.learning.evaluation import judge_reply
from spanmend.learning.files import write_lines
from spanmend.learning.scores import EvaluationFolder, Score
from spanmend.learning.sources import SourceRun
from spanmend.reports.learning import compare, tabulate
from spanmend.settings.common import SandboxSettings
from spanmend.settings.flows import RepairSettings
from spanmend.tuned.weights import Completion
from tests.helpers import SPANMEND, run, shell_case
from tests.learning.failures import ANSWER


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "outcome", "reason"),
    [
        (Completion(f"```\n{ANSWER}\n```", False), "recovered", ""),
        (Completion(ANSWER, True), "unparseable", "cut off"),
        (Completion(ANSWER.replace("length 1", "length 0"), False), "failed", "does not ask for"),
        (Completion(ANSWER.replace("=v3", "=v7"), False), "failed", "v7 names no"),
        (
            Completion("start 3, length 1\n3 $ true", False),
            "unparseable",
            "no action of kind command",
        ),
        (None, "too_long", "context"),
    ],
)
def test_an_answer_is_judged_by_running_it(alike, reply, outcome, reason):
    case = alike.case_folder("users-plot").case()
    found = judge_reply(reply, case, SourceRun(alike.path, SandboxSettings()))
    assert (found.outcome, reason in found.reason) == (outcome, True)


@pytest.mark.slow
def test_a_command_runs_in_the_sandbox_and_a_failure_that_is_gone_is_no_verdict(tmp_path):
    repaired = run(RepairSettings, tmp_path, shell_case("touch f", "rm f", check="test -f f"))
    case, source = repaired.case_folder("case").case(), SourceRun(repaired.path, SandboxSettings())
    reply = Completion(
        f"start 2, length 1\n2 $ mkdir -p {tmp_path}; touch {tmp_path}/escaped", False
    )
    assert judge_reply(reply, case, source).outcome == "recovered"
    assert not (tmp_path / "escaped").exists()
    passing = case.model_copy(update={"steps": case.steps[:1] * 2})
    assert judge_reply(reply, passing, source).outcome == "error"


def score(contender, case, outcome, span=None, certificate="exact"):
    return Score(
        contender=contender,
        case=case,
        outcome=outcome,
        span=span and {"start": span[0], "length": span[1]},
        certificate=certificate,
        **{"run": "r", "environment": "tools", "reply": "", "inserted": 1, "minimal_length": 1},
        **{"tied_starts": (2, 4), "commonest_span": {"start": int(case), "length": 1}},
    )


def test_the_tables_count_ties_and_leave_out_only_what_has_no_verdict(tmp_path):
    folder = EvaluationFolder(tmp_path)
    answers = {
        "a": [
            ("recovered", (4, 1)),
            ("failed", (2, 1)),
            ("error",),
            ("recovered", (2, 1), "other"),
        ],
        "b": [("recovered", (2, 3)), ("unparseable",), ("too_long",), ("failed", (2, 1), "other")],
    }
    for name, each in answers.items():
        write_lines(folder.scores_file(name), (score(name, str(n), *s) for n, s in enumerate(each)))
    tables = compare(folder)
    assert [[*row.values()][1:5] for row in tables["rates"]] == [
        ["recovered", "a", 2, 3],
        ["recovered", "b", 1, 4],
        ["localised", "a", 2, 2],
        ["localised", "b", 0, 3],
        ["localised", "commonest span", 1, 3],
        ["recovered_minimally", "a", 1, 2],
        ["recovered_minimally", "b", 0, 3],
        ["unparseable", "a", 0, 3],
        ["unparseable", "b", 2, 4],
    ]
    assert [*tables["pairs"][0].values()] == ["all", "recovered", "a", "b", 1, 0, 1.0]
    assert [row["mean_replaced"] for row in tables["sizes"]] == [1, 3]
    assert [row["mean_difference"] for row in tables["size_pairs"]] == [-2]
    assert tabulate(tables["rates"]).rows[0][-1] == "20.8% to 93.9%"


@pytest.mark.slow
def test_help_imports_neither_prefect_nor_torch():
    command = [sys.executable, "-X", "importtime", SPANMEND, "learn", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--learning-rate" in ran.stdout
    assert not any(name in ran.stderr for name in ("prefect", "torch", "duckdb"))
