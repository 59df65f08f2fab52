import re
import runpy
import textwrap
import tomllib

import pytest

from spanmend.importers.protocol import Log
from tests.helpers import ROOT

DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere_in_the_plain_files(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        assert (target := page.parent / name if name else page).exists(), link
        assert DOCS not in page.parents or DOCS in target.resolve().parents, "it leaves the site"
        assert not anchor or anchor in anchors(target), link


def test_every_page_is_in_the_contents_and_in_the_sites_menu():
    pages = {str(page.relative_to(DOCS)) for page in DOCS.glob("*/*.md")}
    _, *parts = tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["nav"]
    assert {page for part in parts for each in part.values() for page in each} == pages
    assert {*links(DOCS / "README.md")} == pages


def test_the_lists_of_commands_and_tables_are_those_of_the_code():
    written = dict(runpy.run_path(str(ROOT / "scripts/write_reference.py"))["pages"]())
    assert len(written) == 2
    for name, text in written.items():
        assert (DOCS / "reference" / name).read_text() == text, "run `make reference`"


def test_the_readme_is_short():
    assert len((ROOT / "README.md").read_text().split()) < 650


def test_the_importer_of_the_contributing_page_reads_its_sample(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.S)
    (tmp_path / "acme.py").write_text("".join(map(textwrap.dedent, blocks)))
    made = runpy.run_path(str(tmp_path / "acme.py"))
    importer, sample = made["Acme"](), made["SAMPLE"]
    assert importer.recognises(sample)
    (case,) = importer.cases(Log(sample, tmp_path / "run.json", "run.json"))
    assert [step.action.text for step in case.steps] == sample["acme_commands"]
