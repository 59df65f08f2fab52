"""An explanation in a run: shown, queried, sealed, re-executed, resumed and within `repair`."""

import json
import subprocess

import pytest

import spanmend
from spanmend.cases.case import Step
from spanmend.explaining.reading import seen_failing
from spanmend.redaction.redactor import Redactor
from spanmend.reexecution.explanations import contradiction
from spanmend.reexecution.reopening import SealedRun
from spanmend.settings.common import SandboxSettings
from spanmend.settings.flows import ExplainSettings, RepairSettings
from tests.explaining.cases import has, numbers, with_tests
from tests.helpers import cli, files_with, repair, run, shell_case, write_cases

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
CASE = {
    **with_tests(
        "echo done >> f",
        {"action": "sed -i '5s/.*/[bold]five/' f", "said": "Line 5 reads better so."},
        {"action": "echo FAILED test_five", "output": "FAILED test_five\n"},
        setup=[numbers(9)],
        tests={"test_five": has("line 5"), "test_done": has("done")},
    ),
    "claim": "All is well.",
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return run(ExplainSettings, tmp_path_factory.mktemp("made"), CASE)


def test_show_gives_the_finding_the_diff_the_words_and_what_the_agent_saw(made):
    shown = cli("show", made.path, "case").stdout
    assert shown.startswith("case: the agent had solved the task, and then broke it.\ncheck: bad=0")
    for part in (
        "\n\nBoth tests passed after step 1. Step 2 broke test_five.\n"
        "One change mends it. f:5, last written by step 2:\n",
        "  -[bold]five\n  +line 5\n",
        "test_five fails with:\n   test_five\n",
        'Step 2. The agent said: "Line 5 reads better so."',
        "The log shows test_five failing in the output of step 3.",
        'At the end the agent said: "All is well."',
    ):
        assert part in shown


def test_git_applies_the_patch_to_the_end_state(made, tmp_path):
    lines = [*(f"line {n}\n" for n in range(1, 10)), "done\n"]
    (tmp_path / "f").write_text("".join(lines).replace("line 5", "[bold]five"))
    patch = cli("show", made.path, "case", "--format", "patch").stdout
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_text() == "".join(lines)


def test_the_tables_and_the_reports_hold_it(made):
    query = """SELECT e.kind, path, line, steps, test, noticed_at
        FROM explanations e JOIN causes USING (case_id) JOIN broke USING (case_id)"""
    (row,) = spanmend.open_run(made.path).sql(query)
    assert [*row.values()] == ["broke_its_success", "f", 5, [2], "test_five", 3]
    for report in ("report.md", "report.html"):
        assert "+line 5" in (made.path / report).read_text()


def test_it_is_sealed_as_a_success_and_re_executes(made):
    verified = spanmend.verify(made.path, re_execute=True)
    assert (verified.ok, verified.successes, len(verified.re_executed)) == (True, 1, 1)


@pytest.mark.parametrize(
    "old, new, facts, fault",
    [
        (b"+line 5", b"+line 55", {}, "does not do what it says"),
        (b" line 2\n", b"-line 2\n+line two\n", {}, "not shown to be a least set"),
        (b"", b"", {"step": 1}, "step 1 does not break test_five"),
    ],
)
def test_a_false_claim_does_not_re_execute(made, old, new, facts, fault):
    folder = made.case_folder("case")
    sealed, patch = folder.result().explanation, folder.patch_file.read_bytes().replace(old, new)
    sealed = sealed.model_copy(update={"broke": (sealed.broke[0].model_copy(update=facts),)})
    with SealedRun(made, SandboxSettings()).open(folder.case(), Redactor()) as replayer:
        assert fault in contradiction(folder.case(), sealed, patch, replayer)


def test_it_resumes_and_repeats_without_drift(made, tmp_path):
    record = (made.path / "cases/case/record.cbor").read_bytes()
    spanmend.explain(write_cases(tmp_path, CASE), out=made.path)
    assert (made.path / "cases/case/record.cbor").read_bytes() == record
    assert spanmend.replay(made.path, out=tmp_path / "again").results()["case"].drift == ()


@pytest.mark.slow
def test_repair_prints_it_before_the_search_and_json_stays_json(tmp_path):
    command = "repair", write_cases(tmp_path, CASE), "--no-prefect", "--check-runs", 1, "--out"
    first, _, rest = cli(*command, tmp_path / "a").stdout.partition("The search for a span begins.")
    assert ("Step 2 broke test_five" in first, "repaired" in rest) == (True, True)
    assert json.loads(cli(*command, tmp_path / "b", "--json").stdout)["tables"]["explanation_kinds"]


def test_repair_judges_no_state_of_the_timeline_twice(tmp_path):
    made = run(RepairSettings, tmp_path, CASE, check_runs=1)
    query = "SELECT stage, count(*) AS n FROM checks GROUP BY ALL"
    stages = {row["stage"]: row["n"] for row in spanmend.open_run(made.path).sql(query)}
    audited = made.case_folder("case").result().search.audited
    # A straight replay, one through snapshots, and the two earlier states.
    assert stages["audit"] == 2 + 2 + audited
    assert stages["explanation"] == 1  # the changed end state


def test_a_repair_does_not_deny_the_step_that_the_explanation_blames(tmp_path):
    case = shell_case("echo wrong > f", check=has("right"), reference=["echo right > f"])
    result = repair(tmp_path, case)
    assert (result.finding_kind, result.explanation.kind) == ("missing_work", "wrong_edit")
    assert "no step is shown to be to blame" not in result.finding


@pytest.mark.parametrize(
    "path, content",
    [
        ("f", 'echo "token = $TOKEN"'),
        (".env", 'echo "X=$TOKEN"'),
        ("f", 'printf "\\0$TOKEN"'),
    ],
    ids=["beside-the-cause", "secret-file", "binary"],
)
def test_a_secret_in_a_file_is_in_no_cause_and_no_patch(tmp_path, path, content):
    steps = f"{{ {content}; echo good; }} > {path}", f"sed -i s/good/bad/ {path}"
    case = shell_case(*steps, check=f"grep -qa good {path}", env={"TOKEN": TOKEN})
    made = run(ExplainSettings, tmp_path, case, check_runs=1)
    folder = made.case_folder("case")
    assert (folder.result().ended, files_with(made, TOKEN)) == ("explained", [])
    assert (
        not folder.patch_file.exists()
        and b"GIT binary" not in folder.redacted_patch_file.read_bytes()
    )
    assert "outside the run" in cli("show", made.path, "case", "--format", "patch").stderr


@pytest.mark.parametrize(
    "line, seen",
    [
        ("FAILED tests/test_a.py::test_tax[2] - assert 1 == 2", 1),
        ("FAIL: test_tax (test_a.T.test_tax)", 1),
        ("____ sympy/a/test_a.py:test_tax ____", 1),
        ("test_tax F", 1),
        ("tests/test_a.py::test_tax PASSED", None),
        ("FAILED tests/test_a.py::test_tax_rate", None),
        ("test_tax (test_a.T.test_tax) ... FAIL", 1),
        ("tests/test_a.py::test_tax FAILED [ 50%]", 1),
        ("ERROR in test_tax, fixed in 1.2", None),
        ("def test_tax():", None),
    ],
)
def test_an_output_shows_a_test_failing_only_if_it_says_so(line, seen):
    assert seen_failing([Step(action="x", output=line)], ["tests/test_a.py::test_tax"]) == seen
