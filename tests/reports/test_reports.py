import shutil

import pytest
from markdown_it import MarkdownIt
from scipy.stats import binomtest

from spanmend.errors import InputError
from spanmend.records.folder import RunFolder
from spanmend.records.intact import own_reports
from spanmend.reports import intervals
from spanmend.reports.case_detail import Room
from spanmend.reports.run_report import write_reports
from spanmend.settings.flows import ReplaySettings
from spanmend.sql import database
from spanmend.sql.database import build_database, describe_content, open_database
from tests.helpers import DATA, cli, run, shell_case
from tests.reports.pages import HOSTILE, Page, copies, page_of

SPELT_OUT = HOSTILE.replace("\x1b", "\\x1b")


def rows(made, query):
    with open_database(made) as database:
        return [tuple(row.values()) for row in database.rows(query)]


def test_the_funnel_runs_from_input_to_repaired(made):
    assert rows(made, "SELECT cases FROM funnel") == [(7,), (5,), (4,), (3,), (2,), (2,)]


def test_every_rate_has_its_numerator_denominator_and_the_cases_left_out(made):
    assert rows(made, "SELECT rate, numerator, denominator, left_out FROM rates") == [
        ("replay holds", 1, 2, 5),  # three had nothing to compare
        ("repaired", 2, 3, 4),
        ("passes by appending", 2, 3, 4),
        ("passes by replacing everything", 2, 3, 4),
    ]
    assert rows(made, "FROM repairs_by_replay") == [("had no step to compare", 1), ("matched", 1)]


def test_the_tables_hold_what_ran(made):
    where = "WHERE case_id = 'matched'"
    assert rows(made, f"SELECT start, length, replacement, passed FROM attempts {where}") == [
        (1, 0, ["touch f"], True),
        (2, 0, ["touch f"], True),
        (1, 1, ["touch f"], True),
    ]
    assert rows(made, f"SELECT action, exit_code, output_equal FROM steps {where}") == [
        ("ls", 0, True)
    ]
    assert rows(made, f"SELECT stage, passed FROM checks {where}")[-1] == ("confirmation", True)
    assert rows(made, "FROM requests") == []


def test_text_from_logs_stays_text_in_html(made):
    page = page_of(made)
    assert ("img" in page.tags, page.tags.count("script")) == (False, 3)
    assert page.text.count(SPELT_OUT) == 4
    assert page.details["divergent"]["steps"][0][3] == ["exit 1", SPELT_OUT]


def test_text_from_logs_stays_text_in_markdown(made):
    page = Page(MarkdownIt().enable("table").render((made.path / "report.md").read_text()))
    assert not {*page.tags} & {"img", "a", "em", "script"}
    assert page.text.count(SPELT_OUT) == 5
    assert "certified exact" in page.text


@pytest.mark.slow
def test_text_from_logs_stays_text_on_the_terminal(made):
    shown = cli("show", made.path, "<img").stdout
    assert (shown.count(SPELT_OUT), "\x1b" in shown) == (2, False)


def test_the_checks_command_comes_first_in_show_and_is_in_the_markdown(made):
    assert cli("show", made.path, "matched").stdout.split("\n")[1] == "check: test -e f"
    markdown = (made.path / "report.md").read_text()
    assert "The check:\n\n```text\ntest -e f\n```" in markdown
    assert markdown.count("\n| --- |") + 1 == markdown.count("Query: `FROM ")  # and the cost


def test_an_error_is_called_one(made):
    finding = made.case_folder("broken").result().finding
    assert finding.startswith("The case met an error, and has no finding: setup command 1")


def test_the_summary_and_each_repair_can_be_read_without_scripts(made):
    text = page_of(made).text
    for words in ("certified exact", "[20.8%, 93.9%]", "steps executed", "+      touch f"):
        assert words in text
    assert all(folder.result().finding in text for folder in made.case_folders())


@pytest.mark.parametrize("counts", [(0, 1), (1, 1), (2, 3), (81, 263), (9999, 10_000)])
def test_the_interval_is_scipys(counts):
    assert intervals.wilson(*counts) == pytest.approx(
        binomtest(*counts).proportion_ci(0.95, "wilson")
    )


def test_a_case_shows_its_spans_files_error_and_seal(made):
    details = page_of(made).details
    assert details["matched"]["map"] == [[0, [1, "rp"]], [1, [1, "p"]]]
    assert details["matched"]["picture"] == [1, [["the check", [[0, 1, "F"]]]]]
    assert details["matched"]["files"] == [[["added", "f"]], 1]
    assert details["unrepairable"]["map"] == [[0, [1, "nn"]], [1, [1, "f"]]]
    assert "setup command 1" in details["broken"]["error"][1]
    assert {each["seal"][0] for each in details.values()} == {
        made.public_key_file.read_text().strip()
    }


def test_the_reports_are_rebuilt_byte_for_byte_elsewhere(made, tmp_path):
    copy = RunFolder(shutil.copytree(made.path, tmp_path / "copy"))
    for path in copy.derived_files:
        path.unlink()
    write_reports(copy)
    for name in ("report.html", "report.md"):
        assert (copy.path / name).read_bytes() == (made.path / name).read_bytes()


def test_an_unfinished_case_is_listed_with_its_recording(made, tmp_path):
    copy = RunFolder(shutil.copytree(made.path, tmp_path / "copy"))
    copy.case_folder("matched").result_file.unlink()
    write_reports(copy)
    page = page_of(copy)
    assert "matched unfinished" in page.text
    assert page.details["matched"] == {
        "steps": [[1, "ls", "not replayed", ["exit 0", ""], None, "", []]],
        "check": "test -e f",
    }


def test_a_damaged_trace_is_named(made, tmp_path):
    copy = RunFolder(shutil.copytree(made.path, tmp_path / "copy"))
    copy.case_folder("matched").trace_file.write_text('{"type": "unheard of"}\n')
    with pytest.raises(InputError, match=r"matched/trace\.jsonl"):
        write_reports(copy)


def test_a_format_1_run_shows_its_trail_and_answers_but_no_files(tmp_path):
    shutil.unpack_archive(DATA / "format-1.tar.gz", tmp_path)
    write_reports(old := RunFolder(tmp_path))
    parts = page_of(old).details["by-model"]
    assert ({"trail", "answers", "map", "seal"} - parts.keys(), "files" in parts) == (set(), False)


def test_a_long_case_is_clipped_around_what_matters(tmp_path, monkeypatch):
    monkeypatch.setattr(Room, "among", lambda cases: Room(characters=3000, steps=4, rows=10))
    steps = [{"action": "seq 9999", "exit_code": int(number == 6)} for number in range(1, 9)]
    made = run(ReplaySettings, tmp_path, shell_case(*steps))
    shown = page_of(made).details["case"]["steps"]
    assert [(row[0], row[2]) for row in shown] == [
        (4, "matches"),
        (5, "matches"),
        (6, "diverged"),
        (7, "matches"),
    ]
    assert "characters left out]" in shown[0][4][1]
    assert len(str(shown)) < 3000


@pytest.mark.slow
def test_a_database_built_in_batches_is_the_same(made, tmp_path, monkeypatch):
    build_database(many := copies(made, tmp_path, 21), own_reports(many))
    whole = describe_content(many.database)
    monkeypatch.setattr(database, "_BYTES_IN_A_BATCH", 15_000)
    assert len(list(database._batches(many, tmp_path / "batch"))) > 2
    build_database(many, own_reports(many))
    assert describe_content(many.database) == whole
