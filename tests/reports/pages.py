"""report.html as a reader gets it, with scripts or without, and runs to make it from."""

import json
import os
import shutil
from contextlib import contextmanager
from html.parser import HTMLParser

from playwright.sync_api import expect

from spanmend.files import write_model
from spanmend.records.folder import RunFolder

HOSTILE = (
    "<img src=x onerror=ran=1> </noscript></script><script>ran=1</script><!-- "
    "[a](b) | *x* [red]\x1b[31m ```"
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.details = [], "", {}
        self._inside, self._listed = None, []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self._inside = dict(attributes).get("class", tag) if tag == "script" else tag

    def handle_endtag(self, tag):
        self._inside = None

    def handle_data(self, data):
        if self._inside == "listed":
            self._listed = [each["folder"] for each in json.loads(data)]
        elif self._inside == "detail":
            self.details |= zip(self._listed, json.loads(data), strict=True)
        elif self._inside not in ("script", "style"):
            self.text += data


def page_of(run):
    return Page((run.path / "report.html").read_text())


def copies(run, target, count):
    """An unsealed run of `count` cases, which are those of `run` in turn under new ids."""
    many, sources = RunFolder(target), run.case_folders()
    ids = [f"copy-{number:05d}" for number in range(count)]
    for number, id in enumerate(ids):
        source, folder = sources[number % len(sources)], many.case_folder(id)
        shutil.copytree(source.path, folder.path, copy_function=os.link)
        for file in filter(lambda file: file.exists(), (folder.case_file, folder.result_file)):
            renamed = json.dumps({**json.loads(file.read_text()), "id": id})
            file.unlink()
            file.write_text(renamed)
    manifest = run.manifest()
    definition = manifest.definition.model_copy(update={"cases": dict.fromkeys(ids, "0" * 64)})
    write_model(many.manifest_file, manifest.model_copy(update={"definition": definition}))
    return many


@contextmanager
def opened(browser, made, hash="", loads=1, **options):
    """The page must ask for nothing but itself, and nothing in it may fail or be refused."""
    address, asked, complaints = (made.path / "report.html").as_uri(), [], []
    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address + hash)
        yield page
    assert (len(asked), asked[0].startswith("file:"), complaints) == (loads, True, [])


def listed(page):
    return page.locator("#list .case > summary b").all_text_contents()


def open_all(page):
    page.evaluate("document.querySelectorAll('.case').forEach(each => each.open = true)")
    expect(page.get_by_text("Link to this case")).to_have_count(len(listed(page)))


def shows(page, *texts):
    for text in texts:
        expect(page.get_by_text(text).locator("visible=true").first).to_be_visible()
