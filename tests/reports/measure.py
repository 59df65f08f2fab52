"""How the reports scale: `python -m tests.reports.measure RUN 5000` copies RUN's cases."""

import os
import sys
import tempfile
import time
from pathlib import Path

from spanmend.records.folder import RunFolder
from tests.browser import chromium
from tests.reports.pages import copies

# The command `report` would refuse the copies, whose seals are those of other cases.
WRITE = """
import pathlib, sys
from spanmend.records.folder import RunFolder
from spanmend.reports.run_report import write_reports
write_reports(RunFolder(pathlib.Path(sys.argv[1])))
"""
# Until the frame that shows the result has been painted.
SET = """async ([id, value]) => {
  const began = performance.now(), control = document.getElementById(id);
  control.value = value;
  control.dispatchEvent(new Event("input"));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return Math.round(performance.now() - began);
}"""
CHANGES = [("search", "step 3"), ("search", "order id"), ("search", ""), ("ended", "repaired")]


def measure(run):
    began = time.monotonic()
    child = os.posix_spawn(sys.executable, [sys.executable, "-c", WRITE, str(run.path)], os.environ)
    _, status, used = os.wait4(child, 0)
    assert status == 0
    page_file = run.path / "report.html"
    print(
        f"written in {time.monotonic() - began:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of CPU"
    )
    print(f"peak {used.ru_maxrss / 1024:.0f} MiB; page {page_file.stat().st_size / 1e6:.1f} MB")
    with chromium() as browser:
        page, began = browser.new_page(), time.monotonic()
        (devtools := page.context.new_cdp_session(page)).send("Performance.enable")
        page.goto(page_file.as_uri(), timeout=120_000)
        page.wait_for_selector("#list .case")
        opened, metrics = time.monotonic() - began, devtools.send("Performance.getMetrics")
        (busy,) = (each["value"] for each in metrics["metrics"] if each["name"] == "ThreadTime")
        print(f"opened in {opened:.1f} s, {busy:.1f} s of the page's CPU")
        for change in (*CHANGES, ("sort", "id")):
            print(change, page.evaluate(SET, change), "ms")


if __name__ == "__main__":
    source = RunFolder.existing(Path(sys.argv[1]).absolute())
    for count in map(int, sys.argv[2:]):
        with tempfile.TemporaryDirectory(dir=source.path.parent) as folder:
            print(count, "cases", flush=True)
            measure(copies(source, Path(folder), count))
