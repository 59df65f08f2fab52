from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from spanmend.reports.run_report import write_reports
from spanmend.runs.settings import RepairSettings
from spanmend.sql.database import open_database
from tests.helpers import run, shell_case

HOSTILE = "<img src=x> [a](b) | *x* \x1b[31m ```"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    mend = {"check": "test -e f", "reference": ["touch f"]}
    return run(
        RepairSettings,
        tmp_path_factory.mktemp("it's a [glob]*"),
        shell_case(f"rm -f f # {HOSTILE}\n```\n# <img src=y>", id=HOSTILE, **mend),
        shell_case({"action": "ls", "exit_code": 0, "output": ""}, id="matched", **mend),
        shell_case("ls", id="unrepairable", check="false"),
        shell_case("ls", id="passing", check="true"),
        shell_case({"action": "ls", "exit_code": 1}, id="divergent", check="false"),
        shell_case("ls", id="unchecked"),
        shell_case("ls", id="broken", check="false", setup=["false"]),
    )


def rows(made, query):
    with open_database(made) as database:
        return [tuple(row.values()) for row in database.rows(query)]


def test_the_funnel_runs_from_input_to_repaired(made):
    assert rows(made, "SELECT cases FROM funnel") == [(7,), (5,), (4,), (3,), (2,), (2,)]


def test_every_rate_has_its_numerator_denominator_and_the_cases_left_out(made):
    assert rows(made, "SELECT rate, numerator, denominator, left_out FROM rates") == [
        ("replay holds", 4, 5, 2),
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


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("name", ["report.html", "report.md"])
def test_text_from_logs_stays_text(made, name):
    source = (made.path / name).read_text()
    page = Page(source if name.endswith("html") else MarkdownIt().enable("table").render(source))
    assert not page.tags & {"img", "a", "em", "script"}
    assert page.text.count(HOSTILE.replace("\x1b", "\\x1b")) == 2
    assert "certified exact" in page.text


def test_the_database_and_reports_are_rebuilt_from_the_files(made):
    before = (made.path / "report.md").read_text()
    made.database.unlink()
    write_reports(made)
    assert (made.path / "report.md").read_text() == before
