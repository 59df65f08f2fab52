"""Caps on how much the import of one file may say, whichever importer read it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from spanmend.cases.case import Case, NotReplayed
from spanmend.importers.protocol import Rejected
from spanmend.text import clip, first_lines

T = TypeVar("T")

MAX_WARNINGS = 50
MAX_REJECTIONS = 100
_LONGEST_MESSAGE = 2000
_LONGEST_TOOL = 200


def with_capped_warnings(case: Case) -> Case:
    """Gives the case with its first warnings and left-out tools, and a count of the others."""
    warnings, not_replayed = first_warnings(case.warnings), _first_tools(case.not_replayed)
    return case.model_copy(update={"warnings": warnings, "not_replayed": not_replayed})


def first_warnings(warnings: Sequence[str]) -> tuple[str, ...]:
    """Gives the first warnings, and then one that says how many more there were."""
    first = first_lines(warnings, MAX_WARNINGS, "more warnings")
    return tuple(_shortened(warning, _LONGEST_MESSAGE) for warning in first)


def _first_tools(tools: Sequence[NotReplayed]) -> tuple[NotReplayed, ...]:
    """The others are summed for each reason, so that calls which may matter still say so."""
    kept = [
        each.model_copy(update={"tool": _shortened(each.tool, _LONGEST_TOOL)})
        for each in tools[:MAX_WARNINGS]
    ]
    for why in sorted({each.why for each in tools[MAX_WARNINGS:]}):
        counts = [each.count for each in tools[MAX_WARNINGS:] if each.why == why]
        kept.append(NotReplayed(tool=f"of {len(counts)} more tools", why=why, count=sum(counts)))
    return tuple(kept)


def with_capped_rejections(path: Path, found: Iterable[T | Rejected]) -> Iterator[T | Rejected]:
    """Gives every case of a file, its first rejections, and at the end a count of the others.

    Harmless rejections are counted apart, so that they cannot crowd out the errors.
    """
    counts: Counter[bool] = Counter()
    for each in found:
        if not isinstance(each, Rejected):
            yield each
            continue
        counts[each.harmless] += 1
        if counts[each.harmless] <= MAX_REJECTIONS:
            yield replace(each, problem=_shortened(each.problem, _LONGEST_MESSAGE))
    for harmless, count in counts.items():
        if (more := count - MAX_REJECTIONS) > 0:
            fate = "skipped" if harmless else "rejected"
            yield Rejected(str(path), f"and {more} more of its parts were {fate}", harmless)


def _shortened(text: str, length: int) -> str:
    # A text that fits must keep its trailing space, since it is part of its case's digest.
    return clip(text, length) if len(text) > length else text
