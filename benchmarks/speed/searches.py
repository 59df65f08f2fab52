"""The search against `--no-snapshots`."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

from measuring import (
    MOUNTS,
    SYMPY_RUNS,
    Row,
    named_folder,
    one_case,
    real_runs,
    require_equal,
    seconds,
    shell_case,
    write_cases,
)

from spanmend.cases.case import Case
from spanmend.execution.opening import ExecutionOptions, open_case
from spanmend.execution.runner import AttemptRunner
from spanmend.importers.inputs import read_inputs
from spanmend.importers.overrides import Overrides
from spanmend.proposers.protocol import Material, Span
from spanmend.records.folder import RunFolder
from spanmend.records.trace import Attempted, Offered, read_trace
from spanmend.redaction.redactor import Redactor
from spanmend.search.candidates import load_candidates
from spanmend.search.conclusion import conclude
from spanmend.search.spans import search_spans, spans_of
from spanmend.settings.flows import RepairSettings
from spanmend.settings.methods import SearchSettings

_SAMPLED_ATTEMPTS = 4
_WHOLE_REPLAYS = 7
"""Besides its attempts, the baseline has three for each of two verdicts, and the audit's."""


def late_fault(steps: int, every: int, pause: float) -> dict[str, Any]:
    """Each write appends a line. The last but one is wrong, so only replacing it repairs."""
    writes = steps // every

    def step(number: int) -> str:
        line = "wrong" if number // every == writes - 1 else number // every
        work = "cat log" if number % every else f"echo {line} >> log"
        return f"sleep {pause}; {work} # {number}"

    return shell_case(
        "late-fault",
        map(step, range(1, steps + 1)),
        f"seq 0 {writes} | cmp - log",
        environment={"kind": "shell", "setup": ["echo 0 > log"]},
        reference=[f"sleep {pause}; echo {writes - 1} >> log"],
    )


def both_ways(case: dict[str, Any], work: Path, **settings: Any) -> list[tuple[float, int]]:
    """The seconds and the executed steps: ours, then the baseline's."""
    inputs = [write_cases(work / "case.jsonl", [case])]
    runs = [
        one_case(
            RepairSettings(inputs=inputs, out=str(work / name), no_snapshots=baseline, **settings)
        )
        for name, baseline in (("ours", False), ("baseline", True))
    ]
    require_equal(*((result.ended, result.repair) for _, result in runs))
    require_equal(runs[0][1].ended, "repaired")
    return [(taken, result.steps_executed) for taken, result in runs]


def shell(work: Path) -> Iterator[Row]:
    (ours, few), (baseline, many) = both_ways(late_fault(48, 6, 0.05), work, sandbox="bubblewrap")
    yield Row("48 shell steps: executed", f"{many:,} / {few:,}", many / few)
    yield Row("48 shell steps: time", f"{baseline:.0f} s / {ours:.1f} s", baseline / ours)


def sympy(work: Path) -> Iterator[Row]:
    """The baseline is estimated from a sample of its attempts, which are those of our search."""
    for file in real_runs(*SYMPY_RUNS):
        name = file.stem
        settings = RepairSettings(inputs=[str(file)], mount=MOUNTS, out=str(work / name))
        ours, result = one_case(settings)
        require_equal(result.repair and result.repair.certificate, "exact")
        sampled, attempts = _sample_attempts(RunFolder(work / name), settings)
        baseline = sampled * (attempts + _WHOLE_REPLAYS)
        figures = f"about {baseline:.0f} s / {ours:.0f} s, {result.steps_executed} steps"
        yield Row(f"{name}: time", figures, baseline / ours)


def _sample_attempts(run: RunFolder, settings: RepairSettings) -> tuple[float, int]:
    (folder,) = run.case_folders()
    case, entries = folder.case(), list(read_trace(folder.trace_file))
    offered = {each.replacement: each.actions for each in entries if isinstance(each, Offered)}
    made = [e for e in entries if isinstance(e, Attempted) and e.attempt.purpose == "search"]
    options = ExecutionOptions(settings.sandbox_options(), check_runs=1)
    with open_case(case, options, Redactor()) as replayer:
        taken = []
        replayer.replay(())  # which prepares the check's patch
        for part in range(_SAMPLED_ATTEMPTS):
            each = made[int(len(made) * (part + 0.5) / _SAMPLED_ATTEMPTS)]
            prefix, _, suffix = Span(each.attempt.start, each.attempt.length).split(case.actions)
            began = time.perf_counter()
            played = replayer.replay(prefix + offered[each.replacement] + suffix)
            taken.append(time.perf_counter() - began)
            require_equal(each.attempt.passed, played.passed)
    return mean(taken), len(made)


def tau2(work: Path) -> Iterator[Row]:
    """The audit, the search and its two baselines, in this process and with no trace."""
    spent: Counter[str] = Counter()
    for found in read_inputs([named_folder("TAU2", "tau2's results files")], [], (), Overrides()):
        if isinstance(found, tuple) and found[1].outcome == "failed" and not found[1].excluded:
            answers = [_search(found[1], spent, mode) for mode in ("ours", "baseline")]
            require_equal(*answers)
            spent["searches"] += answers[0] is not None
    name, ours, baseline = f"tau2, {spent['searches']} searches", spent["ours"], spent["baseline"]
    steps = f"{spent['baseline steps']:,} / {spent['ours steps']:,} steps"
    yield Row(f"{name}: time", f"{baseline:.0f} s / {ours:.1f} s; {steps}", baseline / ours)


def _search(case: Case, spent: Counter[str], mode: str) -> object:
    settings, options = SearchSettings(), ExecutionOptions(snapshots=mode == "ours")
    with open_case(case, options, Redactor()) as replayer:
        if replayer.environment.beyond_repair():
            return None
        runner = AttemptRunner(replayer, case.actions, replayer.replay(case.actions))
        material = Material(case, replayer.environment.reference(), (), 0)
        candidates, limits = load_candidates(settings.finite_proposers, material), settings.limits()
        began = time.perf_counter()
        runner.audit()
        searched = search_spans(runner, candidates, limits.lengths)
        conclude(searched, runner, candidates, limits)
        spent[mode] += time.perf_counter() - began
        spent[f"{mode} steps"] += replayer.steps_executed
        return searched.winners


def start_files(work: Path) -> Iterator[Row]:
    """The search alone is its attempts. The whole case also has several straight replays, each of
    which sets up all the files and removes them again."""
    inputs, searches, wholes = [write_cases(work / "case.jsonl", [wrong_line()])], [], []
    for count in (20, 20_000):
        files, out = many_files(work / f"files-{count}", count), work / str(count)
        settings = RepairSettings(inputs=inputs, files=files, out=str(out))
        taken, result = one_case(settings)
        require_equal((result.repair.start, result.repair.certificate), (8, "exact"))
        (folder,) = RunFolder(out).case_folders()
        searches.append(_seconds_of_attempts(folder.case()))
        wholes.append(taken)
    for name, (few, many) in (("a search", searches), ("the whole case", wholes)):
        figures = f"{many:.1f} s / {few:.1f} s"
        yield Row(f"{name} on 20,000 start files to 20", figures, many / few)


def _seconds_of_attempts(case: Case) -> float:
    with open_case(case, ExecutionOptions(), Redactor()) as replayer:
        runner = AttemptRunner(replayer, case.actions, replayer.replay(case.actions))
        material = Material(case, replayer.environment.reference(), (), 0)
        candidates = load_candidates(SearchSettings().finite_proposers, material)
        runner.audit()
        spans = (span for length in (0, 1) for span in spans_of(length, len(case.steps)))
        return seconds(lambda: [runner.attempt((e,)) for s in spans for e in candidates.at(s)])


def wrong_line() -> dict[str, Any]:
    steps = [f"echo {'wrong' if n == 8 else n} >> log" for n in range(1, 13)]
    return shell_case("start", steps, "seq 12 | cmp - log", reference=["echo 8 >> log"])


def many_files(folder: Path, count: int) -> str:
    for number in range(count):
        (part := folder / str(number // 20)).mkdir(exist_ok=True, parents=True)
        (part / f"{number}.txt").write_text(f"{number}\n" * 200)
    return str(folder)
