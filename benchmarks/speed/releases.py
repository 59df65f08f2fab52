"""Whole commands, against `repair` in an earlier release."""

import json
from collections.abc import Iterator
from pathlib import Path

from measuring import MOUNTS, SYMPY_RUNS, Row, Usage, command, named_folder, real_runs

_NEWER_FIELDS = ("said", "claim", "model", "may_skip", "solved_by_reference")


def _earlier_repair(*arguments: object) -> Usage:
    checkout = named_folder("RELEASE", "a checkout of an earlier release, after `make tau2`")
    return command("repair", *arguments, program=str(checkout / ".venv/bin/spanmend"))


def release_tau2(work: Path) -> Iterator[Row]:
    batch = named_folder("TAU2", "tau2's results files"), "--no-prefect", "--jobs", 1, "--out"
    earlier = _earlier_repair(*batch, work / "earlier").processor_seconds
    for flow, target in (("explain", 3), ("repair", 2)):
        ours = command(flow, *batch, work / flow).processor_seconds
        figures = f"{earlier:.0f} s / {ours:.0f} s"
        yield Row(f"tau2, to `{flow}`: processor time", figures, earlier / ours, target)


def _without_newer_fields(value: object) -> object:
    """The first release refuses a case that has one. Both commands get the same copy."""
    if isinstance(value, dict):
        return {k: _without_newer_fields(v) for k, v in value.items() if k not in _NEWER_FIELDS}
    return [*map(_without_newer_fields, value)] if isinstance(value, list) else value


def release_sympy(work: Path) -> Iterator[Row]:
    mounts = [word for each in MOUNTS for word in ("--mount", each)]
    for file in real_runs(*SYMPY_RUNS):
        flags = *mounts, "--allow-path", file.parent, "--no-prefect", "--out"
        case = json.loads(file.read_bytes())
        case["environment"]["files"] = str(file.parent / case["environment"]["files"])
        (copy := work / file.name).write_text(json.dumps(_without_newer_fields(case)))
        earlier = _earlier_repair(copy, *flags, work / f"earlier-{file.stem}").seconds
        ours = command("explain", copy, *flags, work / file.stem).seconds
        figures = f"{earlier:.0f} s / {ours:.0f} s"
        yield Row(f"{file.stem}, to `explain`: time", figures, earlier / ours, 10)
