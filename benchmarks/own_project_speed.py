"""Time `spanmend explain --no-prefect` in this repository, against one replay and the checks.

cd my-project && python benchmarks/own_project_speed.py
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from spanmend.execution.opening import open_case
from spanmend.records.folder import RunFolder
from spanmend.settings.common import CheckSettings, SandboxSettings


def measure(out):
    program = Path(sys.executable).with_name("spanmend")
    began = time.perf_counter()
    subprocess.run(
        [program, "explain", "--no-prefect", "--out", out], check=True, capture_output=True
    )
    whole = time.perf_counter() - began
    (folder,) = RunFolder(out).case_folders()
    case, states = folder.case(), folder.result().explanation.checks_run
    with open_case(case, CheckSettings().execution_options(SandboxSettings()), None) as replayer:
        began = time.perf_counter()
        with closing(replayer.start()) as position:
            replayer.play(position, case.actions, judge=False)
            replay = time.perf_counter() - began
            position.judge()
            check = time.perf_counter() - began - replay
    ratio = whole / (replay + states * check)
    print(f"{whole:.1f} s / ({replay:.1f} s + {states} checks of {check:.2f} s) = {ratio:.2f}")
    return ratio


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(f"median {statistics.median(measure(Path(scratch, str(n))) for n in range(3)):.2f}")
