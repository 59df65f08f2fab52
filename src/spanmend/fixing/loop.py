"""The fix loop for one span. An attempt is a function of the trail so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol

from spanmend.cases.actions import Actions
from spanmend.fixing.failure import is_flip
from spanmend.fixing.notation import Unusable
from spanmend.fixing.trail import Trail, Tried
from spanmend.proposers.protocol import Span
from spanmend.repeat import Repeat, TryAgain
from spanmend.search.bench import Bench
from spanmend.search.player import Played
from spanmend.search.spans import Candidate


class Fixer(Protocol):
    """A model, or the user with a command of their own."""

    @property
    def name(self) -> Literal["model", "user"]: ...

    def propose(self, span: Span, trail: Sequence[Tried], number: int) -> Actions:
        """`trail` is this span's; `number` counts the case's attempts. May raise Unusable."""


@dataclass(frozen=True)
class FixLoop:
    bench: Bench
    fixer: Fixer
    trail: Trail
    attempts: int
    repeat: Repeat
    spend_attempt: Callable[[], None]
    confirm: Callable[[Candidate], Played | None]
    signature: str | None = None

    def run(self, span: Span) -> Candidate | None:
        """A confirmed repair or, for a case with no check, a flip."""
        if (left := self.attempts - len(self._trail_of(span))) <= 0:
            return None
        try:
            return self.repeat(partial(self._attempt, span), left)
        except TryAgain:
            return None

    def _trail_of(self, span: Span) -> list[Tried]:
        return [each for each in self.trail.read() if Span(each.start, each.length) == span]

    def _attempt(self, span: Span) -> Candidate:
        self.spend_attempt()
        number = len(self.trail.files()) + 1
        tried = Tried(
            number=number,
            start=span.start,
            length=span.length,
            proposer=self.fixer.name,
            ended="unusable",
        )
        try:
            replacement = self.fixer.propose(span, self._trail_of(span), number)
        except Unusable as problem:
            self.trail.append(tried.model_copy(update={"problem": str(problem)}))
            raise TryAgain(f"attempt {number} was unusable: {problem}") from None
        candidate = Candidate(span, replacement, self.fixer.name)
        tried = self._try(candidate, tried.model_copy(update={"replacement": replacement}))
        self.trail.append(tried)
        if tried.ended == ("repaired" if self.bench.player.judges else "flipped"):
            return candidate
        codes = ", ".join(str(seen.exit_code) for seen in tried.seen)
        raise TryAgain(f"attempt {number} {tried.ended}: {tried.problem or f'exit code {codes}'}")

    def _try(self, candidate: Candidate, tried: Tried) -> Tried:
        attempt, played = self.bench.attempt(candidate, "fix")
        if played is None:
            return tried.model_copy(update={"ended": "unjudged", "problem": attempt.reason})
        first = candidate.span.start - 1
        seen = played.observations[first : first + len(candidate.replacement)]
        flipped = is_flip(seen, self.signature, self.bench.player.environment.fidelity)
        ended, problem = "flipped" if flipped else "failed", ""
        if played.passed:
            if self.confirm(candidate):
                ended = "repaired"
            else:
                problem = "it passed on a snapshot, but not when replayed from the start"
        update = {"seen": seen, "flipped": flipped, "check": played.verdict}
        return tried.model_copy(update={**update, "ended": ended, "problem": problem})
