"""A log of requests holds a run many times over, each time a little longer."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from spanmend.base import digest_of
from spanmend.cases.case import Case
from spanmend.importers.protocol import Rejected

_Found = tuple[str, Case, str] | Rejected
_OF_REQUESTS = ("chat messages", "openai-responses", "anthropic-messages")


def without_beginnings(found: Iterable[_Found]) -> Iterator[_Found]:
    """Skip each run of one file with which another begins. It would seem to have left calls out."""
    runs = [(each, _beginnings(each)) for each in found]
    longer = {each: run[1].id for run, own in runs if isinstance(run, tuple) for each in own[:-1]}
    for run, own in runs:
        if isinstance(run, tuple) and own and own[-1] in longer:
            yield Rejected(run[0], f"it is only the beginning of {longer[own[-1]]}", harmless=True)
        else:
            yield run


def _beginnings(found: _Found) -> list[str]:
    """Give a digest of the run up to each of its turns and calls. Traces are joined by ids."""
    if isinstance(found, Rejected) or found[2] not in _OF_REQUESTS:
        return []
    case = found[1]
    turns = [(turn.after, f"{turn.speaker} {turn.text}") for turn in case.environment.turns]
    calls = [(n + 0.5, f"{step.action} {step.output}") for n, step in enumerate(case.steps)]
    events = (text for _, text in sorted([*turns, *calls], key=lambda each: each[0]))
    return [*accumulate(events, lambda before, text: digest_of([before, text]))]
