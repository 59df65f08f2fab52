"""A run's signatures held against a baseline's, and the summary for a pull request."""

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from spanmend.errors import InputError
from spanmend.records.folder import RunFolder
from spanmend.reports.rendering import markup_templates
from spanmend.reports.verdicts import (
    CaseVerdict,
    RunVerdicts,
    one_line,
    read_verdicts,
    seeks_explanations,
    tally,
)
from spanmend.text import count


class Signature(NamedTuple):
    text: str
    """As it is printed, and as a file of accepted signatures lists it."""
    cases: int
    example: str


@dataclass(frozen=True)
class Gate:
    new: list[Signature]
    """The baseline lacks these, and they are not accepted."""
    accepted: list[Signature]
    gone: list[Signature]
    obstacles: list[str]
    """Why the run cannot pass, even with no new signature."""
    notes: list[str]

    def headline(self) -> str:
        new = count(len(self.new), "new signature") if self.new else "no new signature"
        but = ", but the run is incomplete" if self.obstacles and not self.new else ""
        others = f"{len(self.accepted)} accepted, {len(self.gone)} gone"
        return f"Against the baseline: {new} ({others}){but}."


def signatures_of(run: RunVerdicts) -> list[Signature]:
    """List them with the commonest first."""
    cases = defaultdict(list)
    for case in run.cases:
        if case.signature:
            cases[one_line(case.signature)].append(case.id)
    found = (Signature(text, len(ids), one_line(ids[0])) for text, ids in cases.items())
    return sorted(found, key=lambda each: (-each.cases, each.text))


def read_accepted(path: Path) -> set[str]:
    """Read a file with a signature on each line, in UTF-8 or as Windows saves UTF-16.

    A `#` after a blank may begin a comment or be part of a file's name, so both readings count.
    """
    data = path.read_bytes()
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    lines = (one_line(line) for line in re.split(r"[\r\n]", text))
    return {
        line[: end.start()]
        for line in lines
        if line and not line.startswith("#")
        for end in re.finditer(r" #|$", line)
    }


def read_baseline(folder: RunFolder) -> RunVerdicts:
    """Raises InputError unless it has explanations, or has passes and no failure to explain."""
    require_explanations(folder)
    baseline = read_verdicts(folder)
    judged = [case for case in baseline.cases if case.failed is not None]
    if not signatures_of(baseline) and (not judged or any(case.failed for case in judged)):
        raise InputError(
            f"{folder.path} has no explanations ({tally(baseline.cases) or 'no cases'}), so it "
            "cannot be a baseline. Give a run in which `spanmend explain` judged the cases"
        )
    return baseline


def require_explanations(run: RunFolder) -> None:
    if not seeks_explanations(run):
        raise InputError(
            f"{run.path} has no explanations, so it has no signatures to compare. "
            f"Make them with `spanmend explain {run.path} --out NEW`"
        )


def hold_against(run: RunVerdicts, baseline: RunVerdicts, accepted: Collection[str]) -> Gate:
    now, before = ({each.text: each for each in signatures_of(r)} for r in (run, baseline))
    added = [each for text, each in now.items() if text not in before]
    return Gate(
        new=[each for each in added if each.text not in accepted],
        accepted=[each for each in added if each.text in accepted],
        gone=[each for text, each in before.items() if text not in now],
        obstacles=_obstacles(run, baseline),
        notes=_notes(run, baseline),
    )


def summarise(run: RunVerdicts, gate: Gate | None) -> str:
    """Write about twenty lines of Markdown, whatever the size of the run."""
    template = markup_templates().get_template("summary.md.jinja")
    return template.render(
        run=run,
        gate=gate,
        signatures=signatures_of(run),
        endings=tally(run.cases),
        count=count,
        one_line=one_line,
    )


def _obstacles(run: RunVerdicts, baseline: RunVerdicts) -> list[str]:
    obstacles = []
    if not run.finished:
        obstacles.append("The run has not finished. Give its command again to resume it.")
    # A task that broke off in the baseline too is no change, so a run passes against itself.
    excused = Counter((case.task, case.ended) for case in baseline.cases if _broke_off(case))
    broken = []
    for case in filter(_broke_off, run.cases):
        excused[case.task, case.ended] -= 1
        broken += [case] if excused[case.task, case.ended] < 0 else []
    if broken:
        obstacles.append(
            f"A new signature may be hidden in {count(len(broken), 'case')} with no explanation "
            f"({tally(broken)}), such as {one_line(broken[0].id, 60)}."
        )
    if not obstacles and all(case.failed is None for case in run.cases):
        obstacles.append("No case of the run was judged.")
    return obstacles


def _broke_off(case: CaseVerdict) -> bool:
    """Say whether work on the case stopped short of a signature that it may have."""
    return not case.signature and bool(case.failed or case.ended in ("error", "out_of_budget"))


def _notes(run: RunVerdicts, baseline: RunVerdicts) -> list[str]:
    notes = []
    if unjudged := [case for case in run.cases if case.failed is None]:
        notes.append(f"Not judged: {tally(unjudged)}.")
    if absent := {case.task for case in baseline.cases} - {case.task for case in run.cases}:
        notes.append(f"The run lacks {count(len(absent), 'task')} of the baseline.")
    if rejected := run.manifest.rejected:
        notes.append(f"The run could not read {count(len(rejected), 'part')} of its input.")
    if not baseline.finished:
        notes.append("The baseline has not finished.")
    return notes
