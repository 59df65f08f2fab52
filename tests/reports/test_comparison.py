import csv
import shutil
import subprocess
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from spanmend.errors import InputError
from spanmend.reports import statistics
from spanmend.reports.comparison import columns_of, compare
from spanmend.reports.comparison_files import write_comparison
from spanmend.settings.flows import ReplaySettings
from tests.helpers import TAU2_DATA, cli, needs_tau2_data, run, shell_case
from tests.reports.explained import case, explained, verdict, verdicts

ODD = "=<img src=x> \\input{x} 5% & _任务"
needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="`make tex` installs pdflatex")


def compared(*runs):
    return compare(columns_of(runs))


def read_csv(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def by_scipy(differences):
    values = (np.array(differences, float),)
    options = {"permutation_type": "samples", "n_resamples": np.inf, "alternative": "greater"}
    return stats.permutation_test(
        values, lambda x, axis: abs(x.sum(axis)).round(9), **options
    ).pvalue


def compiles(folder):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "main"]
    done = subprocess.run(command, cwd=folder, capture_output=True, timeout=120)
    assert done.returncode == 0 and b"Overfull" not in done.stdout, done.stdout


@pytest.fixture
def odd():
    return compared(
        verdicts("a", verdict("t", "no_edit", ODD), verdict(ODD, "passed", ODD)),
        verdicts("b", verdict("t", "passed", "plain")),
    )


@pytest.mark.parametrize("counts", [(0, 1), (3, 3), (1, 9), (18, 1), (700, 610)])
def test_with_one_trial_the_test_is_exact_mcnemar(counts):
    differences = [Fraction(1)] * counts[0] + [Fraction(-1)] * counts[1] + [Fraction(0)] * 5
    expected = stats.binomtest(counts[0], sum(counts)).pvalue
    assert statistics.sign_flip(differences) == pytest.approx(expected, rel=1e-9)


@settings(max_examples=40)
@given(st.lists(st.fractions(-1, 1, max_denominator=7), min_size=2, max_size=9).filter(any))
def test_with_several_trials_it_is_scipys_exact_permutation_test(differences):
    assert statistics.sign_flip(differences) == pytest.approx(by_scipy(differences), rel=1e-9)


def test_sums_past_the_limit_are_counted_in_two_parts_and_never_sampled(monkeypatch):
    primes = (3, -5, 7, 11, -13, 17, 19, 23, 29, -31)
    differences = [Fraction(2, prime) for prime in primes]
    monkeypatch.setattr(statistics, "_MOST_SUMS", 32)
    assert statistics.sign_flip(differences) == pytest.approx(by_scipy(differences), rel=1e-9)
    monkeypatch.setattr(statistics, "_MOST_SUMS", 1)
    found = compared(verdicts("a", verdict("t", "no_edit")), verdicts("b", verdict("t", "passed")))
    assert found.rows["no_edit"][1].p_exact is None and "vary too much" in found.notes()[-1]


def test_holm_steps_down_and_counts_a_test_with_no_p():
    assert statistics.holm([0.04, None, 0.01, 0.011, 0.9]) == [0.12, None, 0.05, 0.05, 1]


def test_the_tables_intervals_and_tests_agree_with_scipy():
    random, kinds = Random(0), ["passed", "no_edit", "stopped_early"]
    drawn = [
        np.array([random.choices(kinds, weights, k=3) for _ in range(10)])
        for weights in ([8, 1, 1], [1, 3, 1], [3, 1, 3])
    ]
    runs = [
        verdicts(f"r{n}", *(verdict(str(t), str(kind)) for (t, _), kind in np.ndenumerate(each)))
        for n, each in enumerate(drawn)
    ]
    found = compared(*runs)
    for kind, estimates in found.rows.items():
        hits = [each != "passed" if kind == "any_failure" else each == kind for each in drawn]
        for own, each in zip(hits, estimates, strict=True):
            ends = stats.binomtest(own.sum(), 30).proportion_ci(method="wilson")
            assert (each.share_wilson_low, each.share_wilson_high) == pytest.approx(ends)
            if own is not hits[0]:
                assert each.p_exact == pytest.approx(by_scipy(own.mean(1) - hits[0].mean(1)))
    least = min((row[1] for row in found.rows.values()), key=lambda each: each.p_exact)
    assert least.p_holm == pytest.approx(3 * least.p_exact)
    assert "too narrow" in found.notes()[-1]


def test_what_is_left_out_is_counted_and_named():
    first = [("t", "no_edit"), ("t", "error"), ("u", "passed"), ("own", "regression")]
    second = [("t", "passed"), ("t", "passed"), ("u", "diverged"), ("v", "unfinished")]
    found = compared(
        verdicts("a", *(verdict(*each) for each in first)),
        verdicts("b", *(verdict(*each) for each in second)),
    )
    assert [row[:2] for row in found.table().rows] == [
        ["any failure", "1/1 (100.0%)"],
        ["no edit", "1/1 (100.0%)"],
    ]
    assert found.notes()[:4] == [
        "Left out as not judged: 1 case of a (1 error).",
        "The run of b has not finished.",
        "Left out as not judged: 2 cases of b (1 diverged, 1 unfinished).",
        "Left out as not shared: 3 tasks (own, u, v).",
    ]
    assert "different numbers of judged trials" in found.notes()[-1]
    assert len(found.left_out()) == 5


@pytest.mark.parametrize(
    ("runs", "names"),
    [
        ({"a": ["m"], "b": [None]}, ["m", "b"]),
        ({"a": ["m"], "b": ["m"], "c": ["n"]}, ["a", "b", "n"]),
        ({"x/run": ["m"], "y/run": ["m"]}, ["x/run", "y/run"]),
        ({"a": ["n", "m", None]}, ["a", "m", "n"]),
        ({"a": ["m", "n"], "b": ["m"]}, ["m (a)", "n", "b"]),
        ({"a": [], "b": ["m"]}, ["a", "m"]),
    ],
)
def test_columns_are_named_after_models_where_that_tells_them_apart(runs, names):
    made = [verdicts(p, *(verdict("t", "passed", m) for m in models)) for p, models in runs.items()]
    assert [column.name for column in columns_of(made)] == names


def test_text_from_logs_stays_text(odd, tmp_path):
    folder = (page := write_comparison(odd, [], tmp_path)).parent
    assert "<img" not in page.read_text() and "&lt;img" in page.read_text()
    assert all("\\input{x}" not in path.read_text() for path in folder.glob("*.tex"))
    assert read_csv(folder / "comparison.csv")[0]["model"] == f"'{ODD}"
    assert read_csv(folder / "left_out.csv")[0]["task"] == f"'{ODD}"


def test_a_file_that_the_user_changed_is_kept(odd, tmp_path):
    table = write_comparison(odd, [], tmp_path).with_name("table.tex")
    write_comparison(odd, [], tmp_path)
    table.write_text("mine")
    with pytest.raises(InputError, match=r"table\.tex has changed"):
        write_comparison(odd, [], tmp_path)
    assert table.read_text() == "mine"


@pytest.mark.slow
@needs_tex
def test_the_table_compiles(odd, tmp_path):
    compiles(write_comparison(odd, ["latex"], tmp_path).parent)


@pytest.mark.browser
def test_the_page_loads_nothing_and_draws_each_estimate(odd, tmp_path):
    from tests.browser import chromium

    address, seen = write_comparison(odd, [], tmp_path).as_uri(), []
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 400, "height": 800})
        page.on("request", lambda request: seen.append(request.url))
        page.on("console", lambda message: seen.append(message.text))
        page.goto(address)
        assert (seen, page.locator("figure circle").count()) == ([address], 4)
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.slow
def test_coding_runs_are_compared_from_the_command_line(tmp_path):
    diverges = {"action": "false", "exit_code": 0}
    good = [case("t", "touch t", "good"), case("u", "touch u", "good")]
    bad = [case("t", "ls", "bad"), case("u", diverges, "bad")]
    first, second = explained(tmp_path, "a", *good).path, explained(tmp_path, "b", *bad).path
    plain = cli("report", first, second).stdout
    assert plain.count("report.html") == 2 and "Holm p" in plain and "Add --out" in plain
    done = cli("report", first, second, "--out", out := tmp_path / "out")
    assert done.returncode == 0 and "1 case of bad (1 diverged)" in done.stdout
    rows = read_csv(out / "comparison/comparison.csv")
    assert [(row["kind"], row["model"], row["numerator"]) for row in rows] == [
        ("any_failure", "good", "0"),
        ("any_failure", "bad", "1"),
        ("no_edit", "good", "0"),
        ("no_edit", "bad", "1"),
    ]
    assert cli("report", first, second, "--format", "parquet", "--out", out).returncode == 0
    assert (out / "parquet/endings.parquet").exists()
    assert {".csv", ".parquet", ".html", ".tex"} <= {e.suffix for e in out.glob("comparison/*")}
    both = explained(tmp_path, "both", good[0], {**bad[0], "id": "again"}).path
    assert cli("report", both, "--out", both).returncode == cli("verify", both).returncode == 0
    replayed = run(ReplaySettings, tmp_path, shell_case("ls")).path
    other = explained(tmp_path, "other", case("v", "touch v")).path
    for runs, place, problem in (
        ([first, second], first / "cases/x", "break the run's seal"),
        ([first, replayed], out, "has no explanations"),
        ([first, other], out, "No task has a judged case"),
        ([first], out, "only one model"),
    ):
        done = cli("report", *runs, "--out", place)
        assert done.returncode == 2 and problem in done.stderr


@pytest.mark.tau2
@needs_tau2_data
@needs_tex
def test_the_worked_example_is_as_the_docs_say(tmp_path):
    for model in (models := ("claude-sonnet-4-5", "gpt-oss-120b")):
        log = TAU2_DATA / f"simulations/airline_{model}.json.gz"
        flags = ("--out", tmp_path / model, "--no-prefect", "--jobs", 1)
        assert cli("explain", log, *flags).returncode == 0
    assert cli("report", *models, "--out", "results", cwd=tmp_path).returncode == 0
    compiles(folder := tmp_path / "results/comparison")
    rows = read_csv(folder / "comparison.csv")
    counts = {
        a["kind"]: (int(a["numerator"]), int(b["numerator"]))
        for a, b in zip(rows[::2], rows[1::2], strict=True)
    }
    assert (counts["any_failure"], counts["stopped_early"]) == ((14, 31), (0, 6))
    for row in rows[1::2]:
        higher, lower = int(row["tasks_higher"]), int(row["tasks_lower"])
        expected = stats.binomtest(higher, higher + lower).pvalue
        assert float(row["p_exact"]) == pytest.approx(expected)
    gate = ("report", models[1], "--fail-on", "new", "--baseline")
    assert [cli(*gate, each, cwd=tmp_path).returncode for each in models] == [1, 0]
