"""Attempts on one failure. Every unit and audit draws on the same replacements through these."""

from collections.abc import Iterable
from dataclasses import dataclass

from spanmend.cases.case import Case
from spanmend.errors import OutOfBudget
from spanmend.execution.protocol import Runner
from spanmend.execution.replacement import Replacements, SpanReplacement
from spanmend.execution.runner import AttemptRunner
from spanmend.proposers.protocol import Span
from spanmend.records.result import Result
from spanmend.reexecution.reopening import SealedRun
from spanmend.search.candidates import Candidates
from spanmend.studies.world_runner import WorldCandidates, WorldRunner, has_a_fast_path


class Unsettled(Exception):
    """The budget is spent, or an attempt could not be judged."""


@dataclass(frozen=True)
class Trials:
    runner: Runner
    candidates: Candidates

    @property
    def steps(self) -> int:
        return len(self.runner.actions)

    def passes(self, replacements: Replacements) -> bool:
        """Raises Unsettled in place of a verdict that cannot be trusted."""
        try:
            passed = self.runner.attempt(replacements).passed
        except OutOfBudget:
            raise Unsettled from None
        if passed is None or (self.runner.doubts and not passed):
            raise Unsettled
        return passed

    def first_repair(self, spans: Iterable[Span]) -> SpanReplacement | None:
        """At the first span that has one, find the shortest replacement that passes."""
        found = self.first_passing(spans)
        if found and not self.runner.replay((found,)).passed:
            raise Unsettled
        return found

    def first_passing(self, spans: Iterable[Span]) -> SpanReplacement | None:
        """The same, for a caller that confirms it."""
        candidates = (each for span in spans for each in self.candidates.at(span))
        return next((each for each in candidates if self.passes((each,))), None)


def trials_on_a_world(case: Case, straight: AttemptRunner) -> Trials:
    return Trials(runner := WorldRunner(case, straight), WorldCandidates(case, runner))


def trials_as_searched(
    run: SealedRun, case: Case, result: Result, runner: AttemptRunner, *, audit: bool = True
) -> Trials:
    """Offer what the sealed run's search did. Only with `audit` are snapshots taken."""
    if has_a_fast_path(case, run.search):
        return trials_on_a_world(case, runner)
    if audit:
        runner.audit()
    return Trials(runner, run.candidates(case, result, runner.replayer))
