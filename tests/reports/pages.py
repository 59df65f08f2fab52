"""report.html as a reader without scripts gets it, and runs to make it from."""

import json
import os
import shutil
from html.parser import HTMLParser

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
