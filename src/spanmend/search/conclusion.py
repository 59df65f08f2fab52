"""What a search can claim, and the loop of search and confirmation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from spanmend.errors import EnvironmentFailure, OutOfBudget
from spanmend.execution.protocol import Runner
from spanmend.execution.replacement import SpanReplacement
from spanmend.proposers.protocol import Span
from spanmend.records.search import Limits, Purpose, Repair, SearchSummary
from spanmend.search.candidates import Candidates
from spanmend.search.spans import Searched, search_spans


@dataclass(frozen=True)
class Conclusion:
    summary: SearchSummary
    repair: Repair | None
    """It holds only once it is confirmed."""


class _Claim(Protocol):
    @property
    def repair(self) -> Repair | None: ...


Claim = TypeVar("Claim", bound=_Claim)
Proof = TypeVar("Proof")


def search_until_confirmed(
    search: Callable[[], Claim], confirm: Callable[[Repair], Proof | None]
) -> tuple[Claim, Proof | None]:
    """Search, and confirm the repair that is found, if any.

    A confirmation that fails turns snapshots off, and a second one raises FlakyCheck. So the search
    runs at most twice.
    """
    while repair := (found := search()).repair:
        if proof := confirm(repair):
            return found, proof
    return found, None


def find_repair(
    runner: Runner, candidates: Candidates, limits: Limits, *, baselines: bool = True
) -> Conclusion:
    """Find the shortest repair and confirm it, where no flow runs the two as stages."""

    def search() -> Conclusion:
        searched = search_spans(runner, candidates, limits.lengths)
        return conclude(searched, runner, candidates, limits, baselines=baselines)

    return search_until_confirmed(search, lambda r: runner.confirm((SpanReplacement.of(r),)))[0]


def conclude(
    searched: Searched,
    runner: Runner,
    candidates: Candidates,
    limits: Limits,
    *,
    baselines: bool = True,
    model_attempts: int = 0,
) -> Conclusion:
    """Try the two baselines, and settle the certificate."""
    if (made := runner.outcomes) and all(each.passed is None for each in made):
        raise EnvironmentFailure(f"no attempt could be judged: {next(iter(made)).reason}")
    append = replace_all = None
    if baselines:
        steps = len(runner.actions)
        append = _baseline(runner, candidates, Span(steps + 1, 0), "append")
        replace_all = _baseline(runner, candidates, Span(1, steps), "replace_all")
    doubts, proposers = _doubts(searched, runner, candidates), candidates.proposers
    summary = SearchSummary(
        **dict(limits),
        space={name: proposer.space for name, proposer in proposers.items()},
        saw_reference=any(proposer.saw_reference for proposer in proposers.values()),
        spans_exhausted=searched.spans_exhausted,
        candidates_exhausted=searched.candidates_exhausted,
        attempts=runner.attempts + model_attempts,
        snapshots=runner.has_snapshots,
        audited=runner.audited,
        exhaustive=not doubts,
        doubts=doubts,
        append_passes=append,
        replace_all_passes=replace_all,
    )
    if not (winners := searched.winners):
        return Conclusion(summary, None)
    starts = [each.span.start for each in winners]
    return Conclusion(
        summary, winners[0].as_repair("shortest_found" if doubts else "exact", starts)
    )


def _baseline(runner: Runner, candidates: Candidates, span: Span, purpose: Purpose) -> bool | None:
    """Say whether some replacement of this span passes. None means that it is not known."""
    known = True
    try:
        for candidate in reversed(candidates.at(span)):  # longer ones pass sooner
            if passed := runner.attempt((candidate,), purpose).passed:
                return True
            known = known and passed is not None
    except OutOfBudget:
        return None
    return False if known else None


def _doubts(searched: Searched, runner: Runner, candidates: Candidates) -> tuple[str, ...]:
    """List the reasons why the search is not exhaustive."""
    doubts = [
        f"the proposer {name} offers no finite space"
        for name, proposer in candidates.proposers.items()
        if not proposer.finite
    ]
    doubts += runner.doubts
    if unjudged := [e for e in runner.outcomes if e.passed is None and e.purpose == "search"]:
        doubts.append(f"{len(unjudged)} attempts could not be judged ({unjudged[0].reason})")
    if searched.stopped:
        doubts.append(f"the search stopped at {searched.stopped}")
    return tuple(doubts)
