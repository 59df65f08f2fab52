"""Time `explain --tools` on some logs against one passing log, and an attempt against a new start.

python benchmarks/own_tools_speed.py TOOLS.py LOGS PASSING_LOG
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from spanmend.execution.opening import open_case
from spanmend.records.folder import RunFolder
from spanmend.redaction.redactor import Redactor
from spanmend.settings.common import CheckSettings, SandboxSettings


def median_seconds(work, times):
    def once(number):
        began = time.perf_counter()
        work(number)
        return time.perf_counter() - began

    return statistics.median(map(once, range(times)))


def explain(tools, logs, scratch, number):
    program, out = Path(sys.executable).with_name("spanmend"), scratch / str(number)
    command = [program, "explain", logs, "--tools", tools, "--no-prefect", "--out", out]
    subprocess.run(command, check=True, capture_output=True)


def attempt(replayer, start, actions, _):
    with closing(start()) as live:
        assert replayer.play(live, actions).passed


def main(tools, logs, passing, scratch):
    whole = median_seconds(partial(explain, tools, logs, scratch / "all"), 3)
    one = median_seconds(partial(explain, tools, passing, scratch / "one"), 3)
    print(f"all logs {whole:.1f} s / the passing log {one:.1f} s = {whole / one:.1f}")
    case = RunFolder(scratch / "one/0").case_folders()[0].case()
    options = CheckSettings().execution_options(SandboxSettings())
    with open_case(case, options, Redactor()) as replayer:
        forked, new = (
            median_seconds(partial(attempt, replayer, start, case.actions), 30)
            for start in (replayer.start_shared, replayer.start)
        )
    print(f"an attempt {forked:.3f} s / in a new sandbox {new:.3f} s = {forked / new:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(*sys.argv[1:], Path(folder))
