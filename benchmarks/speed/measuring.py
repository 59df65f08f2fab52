"""What the speed benchmarks share."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from spanmend.flows.plain import work_on_cases
from spanmend.records.result import Result
from spanmend.runs.opening import open_run
from spanmend.runs.sharing import JobShard
from spanmend.settings.flows import Settings
from spanmend.settings.vault import Vault

SPANMEND = str(Path(sys.executable).with_name("spanmend"))
MOUNTS = os.environ.get("MOUNTS", "").split()
SYMPY_RUNS = ("sympy-14976", "sympy-20428", "sympy-23950")


class Row(NamedTuple):
    work: str
    figures: str
    ratio: float

    def __str__(self) -> str:
        return f"| {self.work} | {self.figures} | {self.ratio:.2f} |"


class Unavailable(Exception):
    """Says what a benchmark lacks."""


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians(rounds: int, *works: Callable[[], object]) -> list[float]:
    """Taken in turn, so that a change of load falls on all alike."""
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [median(each) for each in zip(*times, strict=True)]


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    """Of its largest process."""


def command(*arguments: object, env: dict[str, str] | None = None) -> Usage:
    began = time.perf_counter()
    argv = [SPANMEND, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as said:
        process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=said, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            said.seek(0)
            raise SystemExit(f"{argv} failed: {said.read()[-1000:]}")
    taken = time.perf_counter() - began
    return Usage(taken, usage.ru_maxrss / 1024)


def named_folder(variable: str, content: str) -> Path:
    if not Path(named := os.environ.get(variable) or os.devnull).is_dir():
        raise Unavailable(f"set {variable} to a folder with {content}")
    return Path(named)


def real_runs(*names: str) -> list[Path]:
    """Give the case files whose names end in these, or all."""
    folder = named_folder("CASES", "a case file for each run, and MOUNTS to what they need")
    return [file for file in sorted(folder.glob("*.json")) if file.stem.endswith(names or "")]


def one_case(settings: Settings) -> tuple[float, Result]:
    """From its first replay to its seal, without reading the input and writing the reports."""
    with open_run(settings, Vault()) as batch:
        (job,) = batch.jobs
        return seconds(lambda: work_on_cases(JobShard([job]))), job.folder.result()


def write_cases(path: Path, cases: Iterable[dict[str, Any]]) -> str:
    with path.open("w") as file:
        file.writelines(json.dumps(case) + "\n" for case in cases)
    return str(path)


def shell_case(id: str, steps: Iterable[str], check: str, **more: Any) -> dict[str, Any]:
    recorded = [{"action": step, "exit_code": 0} for step in steps]
    fields = {"environment": {"kind": "shell"}, "steps": recorded, "check": {"command": check}}
    return {"id": id, **fields, **more}


def require_equal(ours: object, baseline: object) -> None:
    if ours != baseline:
        raise SystemExit(f"the answers differ: {ours} against {baseline}")
