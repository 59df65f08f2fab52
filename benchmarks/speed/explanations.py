"""What an explanation costs, and how costs grow with a run's steps and its start state."""

import os
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from measuring import Row, one_case, require_equal, shell_case, write_cases
from searches import named_folder

from spanmend.settings.flows import ExplainSettings, RepairSettings, ReplaySettings


def explain(work: Path) -> Iterator[Row]:
    """Real runs, each against a replay of it that runs the check once."""
    folder = named_folder("CASES", "a case file for each run, and MOUNTS to what they need")
    ratios, states = [], []
    for file in sorted(folder.glob("*.json")):
        given = {"inputs": [str(file)], "mount": os.environ.get("MOUNTS", "").split()}
        once, _ = one_case(
            ReplaySettings(**given, out=str(work / f"once-{file.stem}"), check_runs=1)
        )
        ours, result = one_case(ExplainSettings(**given, out=str(work / file.stem)))
        require_equal(result.ended, "explained")
        ratios.append(ours / once)
        states.append(result.explanation.checks_run)
        figures = f"{ours:.0f} s / {once:.1f} s, {states[-1]} states"
        yield Row(f"{file.stem}: time", figures, ratios[-1], 4, at_most=True)
    yield Row("the median: time", f"of {len(ratios)} runs", median(ratios), 4, at_most=True)
    yield Row("the median: states judged", "", median(states), 15, at_most=True)


def long_run(steps: int) -> dict[str, Any]:
    """A step in five edits the source, another writes a scratch file, and one edit does harm."""

    def step(number: int) -> str:
        if number == steps * 3 // 5 + 2:
            return "sed -i 's/^line 1$/broken/' source"
        edit, scratch = f"sed -i '{number + 2}s/$/ edited/' source", f"echo {number} > try{number}"
        return {0: edit, 1: scratch}.get(number % 5, f"grep -c {number} source || :")

    setup = ["seq -f 'line %g' 600 > source"]
    check = "grep -qx 'line 1' source"
    return shell_case(
        "long", map(step, range(steps)), check, environment={"kind": "shell", "setup": setup}
    )


def long(work: Path) -> Iterator[Row]:
    taken = []
    for steps in (50, 500):
        inputs = [write_cases(work / f"{steps}.jsonl", [long_run(steps)])]
        seconds, result = one_case(ExplainSettings(inputs=inputs, out=str(work / str(steps))))
        require_equal([each.steps for each in result.explanation.causes], [(steps * 3 // 5 + 3,)])
        taken.append(seconds)
    figures = f"{taken[1]:.1f} s / {taken[0]:.1f} s"
    yield Row("explaining 500 steps to 50", figures, taken[1] / taken[0], 12, at_most=True)


def start_files(work: Path) -> Iterator[Row]:
    steps = [f"echo {'wrong' if n == 8 else n} >> log" for n in range(1, 13)]
    case = shell_case("start", steps, "seq 12 | cmp - log", reference=["echo 8 >> log"])
    inputs, taken = [write_cases(work / "case.jsonl", [case])], []
    for count in (20, 2000):
        for number in range(count):
            (folder := work / f"files-{count}" / str(number // 20)).mkdir(
                exist_ok=True, parents=True
            )
            (folder / f"{number}.txt").write_text(f"{number}\n" * 200)
        files, out = str(work / f"files-{count}"), str(work / str(count))
        seconds, result = one_case(RepairSettings(inputs=inputs, files=files, out=out))
        require_equal((result.repair.start, result.repair.certificate), (8, "exact"))
        taken.append(seconds)
    figures = f"{taken[1]:.1f} s / {taken[0]:.1f} s"
    yield Row(
        "a search on 2,000 start files to one on 20", figures, taken[1] / taken[0], 2, at_most=True
    )
