"""One attempt of the fix loop. It is a function of the trail so far, so a retry is the loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol

from spanmend.cases.actions import Actions
from spanmend.execution.replacement import SpanReplacement
from spanmend.execution.replayer import Playback
from spanmend.execution.runner import AttemptRunner
from spanmend.fixing.failure import is_flip
from spanmend.fixing.notation import Unusable
from spanmend.proposers.protocol import Span
from spanmend.records.trail import Trail, Tried
from spanmend.retries import TryAgain


class Fixer(Protocol):
    """Who proposes in the fix loop: a model, or the user with a command of their own."""

    @property
    def name(self) -> Literal["model", "user"]: ...

    def propose(self, span: Span, trail: Sequence[Tried], number: int) -> Actions:
        """`trail` is this span's; `number` counts the case's attempts. May raise Unusable."""


@dataclass(frozen=True)
class Fix:
    """A confirmed repair or, for a case with no check, a flip."""

    replacement: SpanReplacement
    confirmation: Playback | None


def try_a_fix(
    runner: AttemptRunner, fixer: Fixer, trail: Trail, span: Span, signature: str | None
) -> Fix:
    """Propose a replacement, attempt it, and add it to the trail. Raises TryAgain if it fails."""
    number = len(trail.files()) + 1
    entry = partial(Tried, number=number, start=span.start, length=span.length, proposer=fixer.name)
    try:
        actions = fixer.propose(span, trail.at(span), number)
    except Unusable as problem:
        trail.append(entry(ended="unusable", problem=str(problem)))
        raise TryAgain(f"attempt {number} was unusable: {problem}") from None

    replacement = SpanReplacement(span, actions, fixer.name)
    outcome = runner.attempt((replacement,), "fix", anew=True)
    if (played := outcome.playback) is None:
        trail.append(entry(ended="unjudged", problem=outcome.reason, replacement=actions))
        raise TryAgain(f"attempt {number} unjudged: {outcome.reason}")

    seen = played.observations[span.start - 1 :][: len(actions)]
    flipped = is_flip(seen, signature, runner.replayer.environment.fidelity)
    confirmation = runner.confirm((replacement,)) if played.passed else None
    misled = played.passed and not confirmation
    tried = entry(
        ended="repaired" if confirmation else "flipped" if flipped else "failed",
        problem="it passed on a snapshot, but not when replayed from the start" if misled else "",
        replacement=actions,
        seen=seen,
        flipped=flipped,
        check=played.verdict,
    )
    trail.append(tried)
    if confirmation or (flipped and not runner.replayer.judges):
        return Fix(replacement, confirmation)
    codes = ", ".join(str(each.exit_code) for each in seen)
    raise TryAgain(f"attempt {number} {tried.ended}: {tried.problem or f'exit code {codes}'}")
