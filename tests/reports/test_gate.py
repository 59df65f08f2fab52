import pytest

from spanmend.reports.gate import hold_against, read_accepted, summarise
from spanmend.reports.verdicts import read_verdicts
from spanmend.runs.opening import open_run
from spanmend.settings.flows import ExplainSettings, RepairSettings, ReplaySettings
from spanmend.settings.vault import Vault
from tests.helpers import cli, run, shell_case, work_on, write_cases
from tests.reports.explained import case, explained, verdict, verdicts

OLD = verdicts("old", verdict("t", "missing a"), verdict("u", "passed"), verdict("v", "error"))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    explained(folder, "old", case("t", "ls"), case("u", "touch u"))
    explained(folder, "new", case("t", "touch t"), case("u", "ls"))
    return folder


def gate(folder, new, old, *flags):
    return cli("report", new, "--baseline", old, "--fail-on", "new", *flags, cwd=folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_accepted_signatures_are_read_as_editors_save_them(tmp_path, encoding):
    text = "wrong a.b\r\n\r\n # missing c, café\r\n  missing d + missing e \t# why\r\nwrong f #1.py"
    (path := tmp_path / "accepted").write_bytes(text.encode(encoding))
    accepted = read_accepted(path)
    assert {"wrong a.b", "missing d + missing e", "wrong f #1.py"} <= accepted
    assert not any("missing c" in each or each == "missing d" for each in accepted)


@pytest.mark.parametrize(
    ("cases", "obstacle"),
    [
        ([verdict("t", "passed"), verdict("u", "error")], "1 error"),
        ([verdict("t", "passed"), verdict("v", "error"), verdict("v", "error")], "1 error"),
        ([verdict("t", "passed"), verdict("u", "unfinished")], "not finished"),
        ([verdict("t", "diverged")], "No case"),
        ([], "No case"),
        (
            [verdict("t", "unexplained")._replace(ended="out_of_budget", signature=None)],
            "1 out of budget",
        ),
    ],
)
def test_an_incomplete_run_does_not_pass(cases, obstacle):
    found = hold_against(verdicts("new", *cases), OLD, ())
    assert obstacle in found.obstacles[0] and "incomplete" in found.headline()


def test_a_run_with_errors_passes_against_itself_and_says_so():
    found = hold_against(OLD, OLD, ())
    assert (found.new, found.obstacles, found.notes) == ([], [], ["Not judged: 1 error."])


def test_a_summary_is_short_and_inert_whatever_the_run():
    def many(word):
        text = f"{word} @all | <b>\n" + "x" * 500
        return verdicts(word, *(verdict(str(n), f"{n} {text}", id=text) for n in range(2000)))

    new = many("new")
    for found in (None, hold_against(new, many("old"), ())):
        text = summarise(new, found)
        assert 15 < len(text.splitlines()) <= 22 and len(text) < 6000
        assert r"\@all \| \<b\>" in text and " @all" not in text
    assert "| **new** | and 1995 more | 1995 |" in text and "| gone | 0 old" in text


def test_a_new_signature_fails_until_its_printed_line_is_accepted(runs, tmp_path):
    failed = gate(runs, "new", "old")
    assert (failed.returncode, failed.stdout.splitlines()) == (
        1,
        [
            "Against the baseline: 1 new signature (0 accepted, 1 gone).",
            "  missing u  # 1 case, such as u",
        ],
    )
    (accepted := tmp_path / "accepted").write_text(failed.stdout.splitlines()[1])
    assert gate(runs, "new", "old", "--accepted", accepted).returncode == 0


def test_a_run_passes_against_itself(runs):
    assert gate(runs, "new", "new").returncode == 0


def test_a_summary_fails_only_when_asked_to(runs):
    asked = gate(runs, "new", "old", "--format", "summary")
    plain = cli("report", "new", "--baseline", "old", "--format", "summary", cwd=runs)
    assert (asked.returncode, plain.returncode, asked.stdout) == (1, 0, plain.stdout)
    assert "| gone | missing t | 1 | t |" in plain.stdout
    alone = cli("report", "new", "--format", "summary", cwd=runs).stdout
    assert "2 cases: 1 already passing, 1 explained." in alone and "gone" not in alone


@pytest.mark.slow
def test_a_run_that_was_cut_short_or_broke_exits_3(runs, tmp_path):
    cases = write_cases(tmp_path, case("u", "touch u"), case("v", "ls"))
    with open_run(ExplainSettings(inputs=[str(cases)], out=f"{tmp_path}/cut"), Vault()) as batch:
        work_on(batch.jobs[0])
    explained(tmp_path, "broke", case("t", "touch t"), case("u", "ls", setup=["false"]))
    for name, problem in (("cut", "has not finished"), ("broke", "1 error")):
        done = gate(tmp_path, name, runs / "old")
        assert done.returncode == 3 and problem in done.stdout, done


@pytest.mark.slow
def test_a_baseline_needs_explanations_unless_nothing_failed(runs, tmp_path):
    replayed = run(ReplaySettings, tmp_path, shell_case("ls")).path
    unjudged = explained(tmp_path, "unjudged", shell_case("ls")).path
    for new, old in (("new", replayed), (replayed, "old"), ("new", unjudged)):
        done = gate(runs, new, old)
        assert done.returncode == 2 and "has no explanations" in done.stderr
    green = explained(tmp_path, "green", case("u", "touch u")).path
    assert (gate(runs, "new", green).returncode, gate(runs, green, green).returncode) == (1, 0)
    assert "1 case: 1 reproduced." in cli("report", replayed, "--format", "summary").stdout


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("--fail-on new", "needs --baseline"),
        ("--accepted f --format summary", "needs --baseline"),
        ("--baseline old", "needs --fail-on"),
        ("--format summary --out x", "--out would have no effect"),
        ("--format summary --format csv", "would have no effect"),
        ("--baseline old --fail-on new --format latex", "would have no effect"),
        ("old --format summary", "takes one run"),
        ("--baseline old --fail-on new --accepted nowhere", "nowhere: No such file"),
    ],
)
def test_a_flag_that_cannot_work_is_refused(runs, flags, problem):
    done = cli("report", "new", *flags.split(), cwd=runs)
    assert done.returncode == 2 and problem in done.stderr


@pytest.mark.slow
def test_a_repair_counts_a_changed_test_and_a_case_that_a_cap_stopped(tmp_path):
    cheat = shell_case(
        "echo true > test_a.sh", id="cheat", check="sh test_a.sh", setup=["echo false > test_a.sh"]
    )
    cases = (cheat, case("t", "ls"), case("u", "touch u"))
    repaired = read_verdicts(run(RepairSettings, tmp_path, *cases, check_runs=1))
    assert [(each.failed, each.kind) for each in repaired.cases] == [
        (False, "changed_its_tests"),
        (True, "no_edit"),
        (False, None),
    ]
    capped = read_verdicts(explained(tmp_path, "capped", case("t", "touch x"), max_checks=1))
    assert [each[3:] for each in capped.cases] == [("out_of_budget", True, "unexplained", None)]
    assert hold_against(capped, repaired, ()).obstacles
