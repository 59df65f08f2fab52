"""report.html in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect

from spanmend.flows.plain import run_plainly, study_plainly
from spanmend.records.folder import RunFolder
from spanmend.reports.run_report import write_reports
from spanmend.settings.flows import FixSettings, RepairSettings, RunSettings
from spanmend.studies.settings import ControlledSettings
from tests.fixing.test_questions import tokens
from tests.helpers import DATA, run, shell_case
from tests.models.scripted import Answer, says, serving
from tests.regeneration.test_regenerate import CASE, copier
from tests.reports.pages import copies, listed, open_all, opened, shows

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def many(made, tmp_path_factory):
    write_reports(many := copies(made, tmp_path_factory.mktemp("many"), 110))
    return many


def test_no_script_from_a_log_runs_and_nothing_is_too_wide_for_a_phone(browser, made):
    with opened(browser, made, viewport={"width": 360, "height": 700}) as page:
        open_all(page)
        expect(page.locator("#case-divergent .step del")).to_contain_text("<script>ran=1</script>")
        assert page.evaluate("[typeof ran, document.images.length]") == ["undefined", 0]
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_cases_are_searched_filtered_and_sorted(browser, made):
    with opened(browser, made) as page:
        assert (listed(page)[0], len(listed(page))) == ("broken", 7)
        page.get_by_label("Search").fill("TOUCH matched")
        assert listed(page) == ["matched"]
        expect(page.get_by_role("status")).to_have_text(
            "1 of 7 cases, with each word but not the phrase"
        )
        page.get_by_label("Search").fill("")
        page.select_option("#ended", "diverged")
        assert listed(page) == ["divergent"]
        page.select_option("#ended", "")
        page.select_option("#sort", "id")
        page.get_by_role("button", name="Reverse").click()
        assert listed(page)[:3] == ["unrepairable", "unchecked", "passing"]
        page.select_option("#sort", "length")
        assert listed(page)[1] == "matched"


def test_it_works_by_keyboard_across_pages(browser, many):
    with opened(browser, many) as page:
        keys = page.keyboard
        keys.press("/")
        keys.type("copy-00001")
        keys.press("Enter")
        keys.press("Enter")
        expect(page.get_by_role("img", name="start 1, length 0: the repair")).to_be_visible()
        assert page.url.endswith("#case-copy-00001&search=copy-00001")
        keys.press("Escape")
        expect(page.locator(".case[open]")).to_have_count(0)
        for key in ("/", "Control+a", "Backspace", "ArrowDown", *"j" * 49, "ArrowDown"):
            keys.press(key)
        expect(page.get_by_role("status")).to_have_text("110 cases; showing 51 to 100")
        expect(page.locator(".case > summary").first).to_be_focused()
        keys.press("k")
        expect(page.locator(".case > summary").nth(49)).to_be_focused()


def test_a_link_opens_its_case_whatever_page_or_filter_hides_it(browser, many):
    with opened(browser, many, "#case-copy-00108") as page:
        expect(page.locator("#case-copy-00108 .step")).to_be_in_viewport()
        page.select_option("#ended", "error")
        page.evaluate("location.hash = '#case-copy-00002'")
        expect(page.get_by_role("img", name="start 1, length 0: not tried")).to_be_visible()


def test_the_summary_and_repairs_show_with_scripts_off(browser, made):
    with opened(browser, made, java_script_enabled=False) as page:
        expect(page.get_by_text("certified exact")).to_be_visible()
        page.locator("#case-matched summary").click()
        expect(page.locator("#case-matched ins")).to_be_visible()


def test_a_format_1_run_is_drawn(browser, tmp_path):
    shutil.unpack_archive(DATA / "format-1.tar.gz", tmp_path)
    write_reports(old := RunFolder(tmp_path))
    with opened(browser, old) as page:
        open_all(page)
        for words in ("Trail", "Answers", "Not known for this case.", "Merkle root"):
            expect(page.locator("#case-by-model").get_by_text(words, exact=True)).to_be_visible()


def test_a_regeneration_has_rollouts_and_picks_and_no_map(browser, tmp_path):
    settings = {"suffix": "regenerate", "method": "compare", "check_runs": 1, "step_budget": 3}
    odds = {"content": tokens('{"pick": ', {"2": 0.6, "3": 0.3}, "}")}
    with serving(copy=copier) as model:
        model.decide = lambda request: Answer('{"pick": 2}', logprobs=odds)
        made = run(RepairSettings, tmp_path, CASE, **settings, **model.settings())
    with opened(browser, made) as page:
        shows(page, "always restart", "steps kept", "Probability of each pick", "60.0%", "tokens")
        expect(page.get_by_role("heading", name="Spans")).to_have_count(0)


def test_a_flip_is_not_drawn_as_a_pass_or_a_failure(browser, tmp_path):
    made = run(FixSettings, tmp_path, shell_case("ls", "false", "ls"), fix_command="true")
    with opened(browser, made) as page:
        shows(page, "flip rate at attempt 1", "Trail", "not replayed")
        expect(page.get_by_role("img", name="2, length 1: could not be judged")).to_be_visible()


def test_an_agents_steps_are_not_said_to_match(browser, tmp_path):
    with serving(goal=[says("touch f"), Answer("DONE")]) as model:
        run_plainly(
            RunSettings(goal="goal", verify="test -e f", out=f"{tmp_path}/r", **model.settings())
        )
    with opened(browser, RunFolder(tmp_path / "r")) as page:
        shows(page, "exit 0 · ran", "The agent's run: passed")


def test_a_study_has_its_tables_and_no_list(browser, tmp_path):
    study_plainly(
        ControlledSettings(seeds=[3], train_count=0, eval_count=2, jobs=1, out=f"{tmp_path}/s")
    )
    with opened(browser, RunFolder(tmp_path / "s")) as page:
        shows(page, "McNemar p", "A study lists no cases")
