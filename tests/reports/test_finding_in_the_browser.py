"""What a reader comes to report.html for: the explanation, the diffs, and finding a case."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from spanmend.demo import demo_cases
from spanmend.records.folder import RunFolder
from spanmend.reports.case_detail import Room
from spanmend.reports.run_report import write_reports
from spanmend.settings.flows import ExplainSettings, RepairSettings, ReplaySettings
from spanmend.sql.database import open_database
from tests.helpers import DATA, run, shell_case
from tests.reports.pages import listed, open_all, opened, shows

pytestmark = pytest.mark.browser

TOOLS = """
seats = {}

def look_up(name: str):
    return seats.get(name)

def book(name: str, seat: str):
    seats[name] = seat

def judge():
    return seats == {"Ada": "1A"}
"""


def chat(id, *calls):
    steps = [{"action": {"kind": "tool_call", "name": n, "arguments": a}} for n, a in calls]
    return {"id": id, "task": "Seat Ada.", "environment": {"kind": "own_tools"}, "steps": steps}


def spoilt(id, file):
    steps = ("ls", f"echo 'limit = 50' > {file}", f"sed -i s/50/5/ {file}", "ls")
    return shell_case(*steps, id=id, check=f"grep -q 50 {file}")


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    cases = [spoilt(f"spoilt-{n}", file) for n, file in enumerate(("a+b.cfg", "a+b.cfg", "c.cfg"))]
    hopeless = shell_case("echo it is not what was repaired", id="hopeless", check="false")
    words = shell_case("touch f", "rm f # not this", id="words", check="test -e f")
    folder = tmp_path_factory.mktemp("batch")
    return run(
        RepairSettings, folder, *cases, hopeless, words, out=f"{folder}/monday", check_runs=1
    )


def test_a_case_opens_on_its_check_its_picture_and_its_causes(browser, batch):
    with opened(browser, batch, "#case-spoilt-2", viewport={"width": 1200, "height": 700}) as page:
        parts = page.locator(".body > *")
        expect(parts.nth(0)).to_have_text("Check: grep -q 50 c.cfg")
        for name in (
            "the check, step 2: passes",
            "the check, step 3: the step that broke it",
            "steps that wrote, step 2: changed the state",
            "causes, step 3: wrote a cause",
        ):
            expect(parts.nth(1).get_by_role("img", name=name)).to_be_in_viewport()
        expect(parts.nth(2).get_by_text("c.cfg:1, last written by step 3")).to_be_in_viewport()
        assert parts.nth(2).locator("pre").first.locator("mark").all_text_contents() == ["5", "50"]
        shows(page, "The replay: the check exited", "The repaired run: passed")


def test_the_first_screen_ranks_what_failed_and_each_row_is_a_filter(browser, batch):
    with opened(browser, batch, viewport={"width": 1200, "height": 700}) as page:
        assert page.title() == "monday: spanmend repair"
        rows = page.locator(".ranking a").all()
        assert "a+b.cfg2" in [row.text_content() for row in rows]
        for row in rows:
            expect(row).to_be_in_viewport()
        for row in rows:
            row.click()
            expect(page.locator("#list .case")).to_have_count(int(row.locator("b").text_content()))
        page.get_by_role("link", name="a+b.cfg").click()
        expect(page.locator("#list .case > summary b")).to_have_text(["spoilt-0", "spoilt-1"])


def test_tools_and_arguments_at_fault_are_filters(browser, tmp_path):
    (tools := tmp_path / "tools/tools.py").parent.mkdir()
    tools.write_text(TOOLS)
    look = ("look_up", {"name": "Ada"})
    made = run(
        ExplainSettings,
        tmp_path,
        chat("right", ("book", {"name": "Ada", "seat": "1A"})),
        chat("wrong", look, ("book", {"name": "Ada", "seat": "9F"})),
        chat("idle", look),
        tools=str(tools),
    )
    with opened(browser, made) as page:
        names = page.locator("#list .case > summary b")
        page.get_by_role("region", name="Tools at fault").get_by_role("link", name="book").click()
        expect(names).to_have_text(["idle", "wrong"])
        page.get_by_role("link", name="book.seat").click()
        expect(names).to_have_text(["wrong"])
        open_all(page)
        shows(page, "Check: the function judge in tools.py")
        expect(page.get_by_role("img", name="causes, step 2: wrote a cause")).to_be_visible()
        expect(page.get_by_text("steps that wrote")).to_have_count(0)  # which is not known here


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("s/50/5/", ["spoilt-0", "spoilt-1", "spoilt-2"]),
        ("WHAT   was", ["hopeless"]),
        ("not repaired", ["hopeless"]),
        ("not this", ["words"]),
        ("this touch", ["words"]),
        ("already passing", []),
        ("repaired", ["spoilt-0", "spoilt-1", "spoilt-2", "words"]),
        ("not repaired echo", ["hopeless"]),
        ('"was repaired"', ["hopeless"]),
    ],
)
def test_search_covers_the_steps_and_takes_a_phrase_whole(browser, batch, query, found):
    with opened(browser, batch) as page:
        page.get_by_label("Search").fill(query)
        assert listed(page) == found


def test_search_finds_a_step_that_there_is_no_room_to_show(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(Room, "among", lambda cases: Room(characters=100, steps=2, rows=10))
    long = shell_case("ls", "ls", f": {'before ' * 99} needle {'after ' * 99}", id="long")
    with opened(browser, run(ReplaySettings, tmp_path, long, shell_case("ls"))) as page:
        page.get_by_label("Search").fill("needle")
        assert listed(page) == ["long"]


def test_a_reload_keeps_the_filter_the_order_and_the_open_case(browser, batch):
    with opened(browser, batch, loads=2) as page:
        page.get_by_label("Search").fill("sed -i")
        page.select_option("#file", "a+b.cfg")
        page.get_by_role("button", name="Reverse").click()
        page.locator("#case-spoilt-0 > summary").click()
        page.wait_for_url("**#case-spoilt-0&*")
        page.get_by_role("link", name="Link to this case").click()
        page.get_by_role("link", name="the rates").click()
        page.reload()
        assert listed(page) == ["spoilt-1", "spoilt-0"]
        expect(page.get_by_label("Search")).to_have_value("sed -i")
        expect(page.locator("#case-spoilt-0 .picture")).to_be_visible()


@pytest.mark.parametrize(
    ("hash", "words"), [("#case-gone", "no case gone"), ("#file=x", "file is x")]
)
def test_a_link_to_what_is_not_there_says_so(browser, batch, hash, words):
    with opened(browser, batch, hash) as page:
        expect(page.get_by_role("alert").get_by_text(words)).to_be_in_viewport()


def test_each_table_names_a_query_that_gives_its_numbers(browser, batch):
    with opened(browser, batch) as page, open_database(batch) as database:
        tables = page.locator("div:has(> .scroll > .numbers), .ranking").all()
        assert len(tables) > 8
        for table in tables:
            rows = database.rows(table.locator(".query code").text_content())
            shown = table.locator("tbody tr, a").all()
            assert len(rows) == len(shown)
            for row, drawn in zip(rows, shown, strict=True):
                assert drawn.locator("td, b").first.text_content() in map(str, row.values())


def test_no_number_is_cut_on_a_phone(browser, batch):
    with opened(browser, batch, viewport={"width": 375, "height": 700}) as page:
        edges = page.locator(".numbers td:visible").evaluate_all(
            "cells => cells.map(cell => cell.getBoundingClientRect().right)"
        )
        assert len(edges) > 40 and max(edges) <= 375


def test_a_late_repair_is_in_view_in_the_map(browser, tmp_path):
    case = shell_case("touch f", *["true"] * 70, "rm f", check="test -e f")
    with opened(browser, run(RepairSettings, tmp_path, case, check_runs=1)) as page:
        star = page.get_by_role("img", name="start 72, length 1: the repair").bounding_box()
        frame = page.get_by_role("region", name="spans", exact=True).bounding_box()
        assert frame["x"] < star["x"] <= frame["x"] + frame["width"] - star["width"]


def test_an_output_that_differs_far_down_shows_that_line_and_no_other(browser, tmp_path):
    lines = [f"row {n} of a table that is rather long" for n in range(1, 301)]
    lines[199] = lines[199].replace("long", "short")
    command = "echo took 2.5s; seq -f 'row %g of a table that is rather long' 300"
    step = {"action": command, "exit_code": 0, "output": "\n".join(["took 1.5s", *lines, ""])}
    made = run(ReplaySettings, tmp_path, shell_case(step), strict=True)
    with opened(browser, made) as page:
        expect(page.locator(".step del")).to_have_text([f"-{lines[199]}"])
        expect(page.locator(".step mark")).to_have_text(["short", "long"])
    assert f"-{lines[199]}\n?{' ' * 34}^^^^^\n" in (made.path / "report.md").read_text()


def test_an_unfinished_run_says_so_and_shows_what_it_has(browser, tmp_path):
    shutil.unpack_archive(DATA / "format-1-unfinished.tar.gz", tmp_path)
    write_reports(old := RunFolder(tmp_path))
    with opened(browser, old) as page:
        shows(page, "The run has not finished.")
        page.get_by_role("link", name="unfinished").click()
        expect(page.locator("#ended")).to_have_value("unfinished")
        open_all(page)
        shows(page, "The case has not finished.", "not replayed")


def test_the_demos_runs_are_called_examples_and_no_others(browser, batch, tmp_path):
    demo = run(ReplaySettings, tmp_path, *map(Path, demo_cases()[:2]), check_runs=1)
    for made, count in ((demo, 1), (batch, 0)):
        with opened(browser, made) as page:
            expect(page.get_by_text("These runs are examples")).to_have_count(count)
        assert (made.path / "report.md").read_text().count("These runs are examples") == count
