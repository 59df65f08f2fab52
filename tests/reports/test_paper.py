import csv
import re
import shutil
import subprocess
import sys

import duckdb
import pytest

from spanmend.cli import reading
from spanmend.errors import InputError
from spanmend.flows.plain import study_plainly
from spanmend.records.folder import RunFolder
from spanmend.records.manifest import Definition
from spanmend.records.verification import Verification
from spanmend.reports.paper import write_paper
from spanmend.reports.subject import command_of
from spanmend.settings.flows import FixSettings, RepairSettings, ReplaySettings
from spanmend.studies.settings import ControlledSettings
from tests.helpers import cli, run, shell_case

IDS = ["=1+1", "[a]_b & 5% #1 \\input{x} ^^5c ~ $y$", "*задача-任务-é🙂 <\"'`|>--", " @" + "x" * 90]
MEND = {"check": "test -e f", "reference": ["touch f"]}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    cases = [shell_case("ls", id=id, **MEND) for id in IDS]
    cases.append(shell_case("ls", id="unrepairable", check="false"))
    return run(RepairSettings, tmp_path_factory.mktemp("it's [a]*"), *cases, check_runs=1)


@pytest.fixture(scope="module")
def paper(made):
    reading.report([made.path], ["csv", "parquet"], None)
    return made.path / "paper"


@pytest.fixture(scope="module")
def typeset(made, paper):
    write_paper([made], ["latex"], paper)


def test_csv_cells_cannot_become_formulas(paper):
    for path in (paper / "csv").rglob("*.csv"):
        for row in csv.reader(path.read_text().splitlines(keepends=True)):
            assert not any(re.match(r"\s*[=+@-]", cell) for cell in row), path
    with (paper / "csv/base/cases.csv").open() as file:
        assert {"'=1+1", IDS[1], f"'{IDS[3]}"} < {row["id"] for row in csv.DictReader(file)}


def test_parquet_keeps_values_as_they_are(paper, tmp_path):
    shutil.copytree(paper / "parquet", tmp_path, dirs_exist_ok=True)
    for name in ("repairs", "base/cases"):
        assert {*IDS} <= {
            id for (id,) in duckdb.sql(f"SELECT id FROM '{tmp_path}/{name}.parquet'").fetchall()
        }
    query = f"SELECT numerator, share FROM '{tmp_path}/rates.parquet' WHERE rate = 'repaired'"
    assert duckdb.sql(query).fetchall() == [(4, 0.8)]


@pytest.mark.slow
def test_each_macro_is_traced_to_a_sealed_run(made, paper, typeset):
    macros, report = ((paper / name).read_text() for name in ("macros.tex", "reproducibility.md"))
    assert "\\newcommand{\\RatesRepairedShare}{80.0\\%}" in macros
    assert all(f"`{name}`" in report for name in re.findall(r"newcommand\{(\\\w+)", macros))
    (verification := Verification(None)).check_run(made)
    assert not verification.integrity and not verification.rebuilt
    root = verification.check_record(made.path / "record.cbor").checkpoint.root.hex()
    command = "spanmend repair INPUT --check-runs 1 --proposer delete,reference"
    assert all(fact in report for fact in (root, made.manifest().definition_hash, command))


def test_the_command_of_a_study_is_rebuilt():
    settings = {"study": "controlled", "run_name": "a b", "seeds": [3, 7], "train_count": 0}
    assert command_of(Definition(flow="study", settings=settings, prompts={}, cases={})) == (
        "spanmend study controlled --run-name 'a b' --seeds 3,7 --train-count 0"
    )
    settings = {"study": "audit", "max_attempts": 9, "suffix": "keep"}
    assert command_of(Definition(flow="study", settings=settings, prompts={}, cases={})) == (
        "spanmend study audit INPUT --max-attempts 9"
    )


@pytest.mark.slow
def test_it_writes_over_nothing_that_is_sealed_or_the_users(made, tmp_path):
    (tmp_path / "reproducibility.md").write_text("mine")
    for paths, formats, out, problem in (
        ([made.path], ["csv"], tmp_path, "may be yours"),
        ([made.path], ["csv"], made.path / "cases/paper", "break the run's seal"),
        ([made.path], [], tmp_path, "needs --format"),
        ([made.path, made.path / "cases/.."], ["csv"], None, "say where"),
    ):
        with pytest.raises(InputError, match=problem):
            reading.report(paths, formats, out)
    assert [path.name for path in tmp_path.iterdir()] == ["reproducibility.md"]


@pytest.mark.slow
def test_an_ordinary_report_imports_no_statistics():
    code = "import sys, spanmend.cli.reading; exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
def test_equal_data_gives_equal_bytes(made, paper, typeset, tmp_path):
    moved = shutil.copytree(made.path, tmp_path / "moved", ignore=shutil.ignore_patterns("paper"))
    write_paper([RunFolder(moved)], ["latex", "csv", "parquet"], out := tmp_path / "out")
    for path in out.rglob("[!.]*.*"):
        if path.stem != "reproducibility":
            assert path.read_bytes() == (paper / path.relative_to(out)).read_bytes(), path


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex; `make tex` installs it")
def test_the_latex_of_several_kinds_of_run_compiles(made, tmp_path):
    case = shell_case({"action": "false", "exit_code": 1}, id=IDS[1], **MEND)
    fixed = run(FixSettings, tmp_path, case, fix_command="touch f # 100% & _", check_runs=1)
    study = ControlledSettings(
        seeds=[3, 7], train_count=0, eval_count=2, jobs=1, out=f"{tmp_path}/s"
    )
    runs = (made.path, fixed.path, run(ReplaySettings, tmp_path, case).path, study_plainly(study))
    report = (tmp_path / "s/report.md").read_text()
    assert "McNemar p" in report and "-eval-" not in report
    done = cli("report", *runs, "--format", "latex", "--format", "csv", "--out", tmp_path / "out")
    assert (done.returncode, done.stderr) == (0, "")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "main"]
    compiled = subprocess.run(command, cwd=tmp_path / "out", capture_output=True, timeout=120)
    log = compiled.stdout.decode(errors="replace")
    assert compiled.returncode == 0 and "Overfull" not in log, log
    with (tmp_path / "out/csv/base/cases.csv").open() as file:
        assert [row["run"] for row in csv.DictReader(file)] == [*"AAAAABCDDDD"]
