"""How a step's replayed output differs from the recorded one."""

import re
from collections.abc import Iterator
from functools import partial
from typing import cast

from pydantic import ValidationError

from spanmend.cases.case import Case
from spanmend.environments.protocol import OpenableSpec
from spanmend.errors import InputError, describe_invalid
from spanmend.execution.comparison import normalise
from spanmend.records import trace
from spanmend.records.case_folder import CaseFolder
from spanmend.records.replay import ReplaySummary
from spanmend.reports.diffs import diff_texts
from spanmend.reports.paragraphs import Paragraph
from spanmend.sandboxes.output import KEPT_BYTES, OutputBuffer
from spanmend.text import count

_STEPS_SHOWN, _IN_A_ROW, _WIDTH, _CHARACTERS = 3, 10, 200, 4000
_A_GAP = re.compile(r"(?m)(?:^.{0,200})?\n\[\d+ bytes left out\]\n(?:.{0,200}$)?")
"""With the two lines that it cuts, which it cuts elsewhere if the outputs differ in length."""


def entries_of(folder: CaseFolder) -> Iterator[trace.Entry]:
    try:
        yield from trace.read_trace(folder.trace_file)
    except ValidationError as error:
        raise InputError(f"{folder.trace_file}: {describe_invalid(error)}") from None


def diff_of_outputs(case: Case, again: trace.Replayed, characters: int = _CHARACTERS) -> list[str]:
    """`-` is recorded and `+` replayed. Lines that are equal once normalised are no difference."""
    recorded = case.steps[again.step - 1].output
    if recorded is None or again.comparison.output_equal is not False:
        return []
    replayed = again.seen.output
    if again.seen.clipped:  # so that the gap in the replay's output is none of the differences
        (kept := OutputBuffer(KEPT_BYTES)).write(recorded.encode(errors="replace"))
        recorded, replayed = (_A_GAP.sub("[the middle]", text) for text in (kept.text(), replayed))
    spec = cast(OpenableSpec, case.environment)
    key, most = partial(normalise, fidelity=spec.fidelity), _IN_A_ROW if characters > 1000 else 3
    lines = diff_texts(recorded, replayed, most=most, width=_WIDTH, key=key)
    if all(line[0] == " " for line in lines):
        where = "middle, which was too long to keep" if again.seen.clipped else "last line's end"
        return [f" [the outputs differ only in their {where}]"]
    # The first difference is always whole, however little room there is.
    room = max(characters * len(lines) // sum(map(len, lines)), 2 * most + 7)
    rest = len(lines) - room
    return [*lines[:room], f" [{count(rest, 'more line')} of differences]"] if rest > 0 else lines


def tell_of_outputs(folder: CaseFolder, case: Case, replay: ReplaySummary) -> list[Paragraph]:
    """Show the first few outputs that differ, with those of diverged steps before the others."""
    if replay.outputs.equal == replay.outputs.of:
        return []
    replayed = {e.step: e for e in entries_of(folder) if isinstance(e, trace.Replayed)}
    differing = [each for each in replayed.values() if each.comparison.output_equal is False]
    differing.sort(key=lambda each: not each.comparison.divergence)
    return [
        Paragraph(
            f"The output of step {each.step}, as recorded (-) and as replayed (+):",
            (*diff_of_outputs(case, each),),
        )
        for each in differing[:_STEPS_SHOWN]
    ]
