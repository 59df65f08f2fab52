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
from spanmend.text import last_lines, opening_words, printable

_COMMAND_SHOWN = 300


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
        trail.append(tried := entry(ended="unusable", problem=str(problem)))
        raise TryAgain(_why_not_enough(tried)) from None

    replacement = SpanReplacement(span, actions, fixer.name)
    outcome = runner.attempt((replacement,), "fix", anew=True)
    if (played := outcome.playback) is None:
        trail.append(tried := entry(ended="unjudged", problem=outcome.reason, replacement=actions))
        raise TryAgain(_why_not_enough(tried))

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
    raise TryAgain(_why_not_enough(tried))


def _why_not_enough(tried: Tried) -> str:
    """Give the attempt's line in the log."""
    command = opening_words("; ".join(map(str, tried.replacement)), _COMMAND_SHOWN)
    reasons = [tried.problem]
    if tried.seen and not (tried.flipped or tried.problem):
        last = next((each for each in tried.seen if each.exit_code != 0), tried.seen[-1])
        ending = "timed out" if last.timed_out else f"exited {last.exit_code}"
        printed = last_lines(f"{last.output}\n{last.stderr or ''}")
        reasons.append(f"it {ending}{printed and f', and printed: {printed}'}")
    if tried.check and not tried.check.passed:
        reasons.append(f"the check failed: {tried.check.reason}")
    what = f"attempt {tried.number}{command and f', `{command}`,'} {tried.ended}"
    return printable(f"{what}: {'; '.join(filter(None, reasons))}")
