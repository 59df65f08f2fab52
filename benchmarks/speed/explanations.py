"""What an explanation costs, and how that grows with a run's steps."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from measuring import MOUNTS, Row, one_case, real_runs, require_equal, shell_case, write_cases

from spanmend.settings.flows import ExplainSettings, ReplaySettings


def explain(work: Path) -> Iterator[Row]:
    """Real runs, each against a replay of it that runs the check once."""
    ratios = []
    for file in real_runs():
        given = {"inputs": [str(file)], "mount": MOUNTS}
        once, _ = one_case(
            ReplaySettings(**given, out=str(work / f"once-{file.stem}"), check_runs=1)
        )
        ours, result = one_case(ExplainSettings(**given, out=str(work / file.stem)))
        require_equal(result.ended, "explained")
        ratios.append(ours / once)
        figures = f"{ours:.0f} s / {once:.1f} s, {result.explanation.checks_run} states"
        yield Row(f"{file.stem}: time", figures, ratios[-1])
    yield Row("the median: time", f"of {len(ratios)} runs", median(ratios))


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
    yield Row("explaining 500 steps to 50", figures, taken[1] / taken[0])
