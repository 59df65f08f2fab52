"""One repaired failure as each kind of supervision. Every answer is executed as it is written."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random

from spanmend.cases.actions import Actions, keys_of
from spanmend.errors import EnvironmentFailure
from spanmend.execution.replacement import SpanReplacement
from spanmend.execution.replayer import Playback
from spanmend.execution.runner import AttemptRunner
from spanmend.learning.settings import Supervision
from spanmend.proposers.protocol import Span
from spanmend.search.spans import spans_of
from spanmend.studies.trials import Trials, Unsettled
from spanmend.studies.units import whole_suffixes
from spanmend.tuned.notation import read_answer, write_answer


@dataclass(frozen=True)
class Supervisor:
    runner: AttemptRunner
    trials: Trials
    repair: SpanReplacement
    _played: dict[tuple[str, ...], Playback] = field(default_factory=dict)

    def answer(self, kind: Supervision) -> str | None:
        """None if no repair of that kind is known."""
        for found in filter(None, (each(kind) for each in (self._searched, self._widened))):
            if (played := self._replayed(found)).passed:
                return self._written(found, played)
            if kind == "mrs":
                raise EnvironmentFailure("its repair no longer passes the check")
        return None

    def failed_answer(self, random: Random) -> str | None:
        """A near miss, so that a pair differs in what matters."""
        misses = list(self._near_misses())
        for miss in random.sample(misses, len(misses)):
            outcome = self.runner.attempt((miss,), anew=True)
            if outcome.playback and outcome.passed is False:
                return self._written(miss, outcome.playback)
        return None

    def _replayed(self, found: SpanReplacement) -> Playback:
        """Several kinds often make the same run, cut in other places."""
        prefix, _, suffix = found.span.split(self.runner.actions)
        if (key := keys_of(prefix + found.actions + suffix)) not in self._played:
            if not (played := self.runner.replay((found,))).passed:
                return played
            self._played[key] = played
        return self._played[key]

    def _searched(self, kind: Supervision) -> SpanReplacement | None:
        """The unit that a study would find."""
        steps, length = len(self.runner.actions), self.repair.span.length
        if kind == "mrs" or (kind == "single_step" and length == 1):
            return self.repair
        spans: dict[Supervision, Iterable[Span]] = {
            "single_step": spans_of(1, steps),
            "whole_suffix": whole_suffixes(steps),
            "full_restart": [Span(1, steps)],
        }
        with suppress(Unsettled):
            return self.trials.first_passing(spans[kind])
        return None

    def _widened(self, kind: Supervision) -> SpanReplacement | None:
        """The repaired run itself, cut elsewhere. A model's repair has no other alternative."""
        actions, span = self.runner.actions, self.repair.span
        steps, first = len(actions), min(span.start, len(actions))
        if not steps or (kind == "single_step" and span.length):
            return None
        start = 1 if kind == "full_restart" else first
        wider = Span(start, 1 if kind == "single_step" else steps - start + 1)
        before = actions[start - 1 : span.start - 1]
        after = actions[span.start - 1 + span.length : start - 1 + wider.length]
        return SpanReplacement(wider, before + self.repair.actions + after, self.repair.proposer)

    def _near_misses(self) -> Iterator[SpanReplacement]:
        span, replacement = self.repair.span, self.repair.actions
        changes: list[tuple[int, int, Actions]] = [
            (span.start - 1, span.length, replacement),
            (span.start + 1, span.length, replacement),
            (span.start, span.length - 1, replacement),
            (span.start, span.length, replacement[:-1]),
        ]
        for start, length, actions in changes:
            if length >= 0 and 1 <= start <= len(self.runner.actions) - length + 1:
                own = (moved := Span(start, length)).split(self.runner.actions)[1]
                is_the_repair = moved == span and len(actions) == len(replacement)
                if keys_of(actions) != keys_of(own) and not is_the_repair:
                    yield SpanReplacement(moved, actions, self.repair.proposer)

    def _written(self, candidate: SpanReplacement, played: Playback) -> str:
        """It must read back as the very actions that ran."""
        actions = candidate.span.split(self.runner.actions)[0] + candidate.actions
        seen = played.observations[: len(actions)]
        text, outputs = write_answer(candidate.span, actions, seen), iter(seen)
        answer = read_answer(text, len(self.runner.actions))
        resolved = answer.resolve(self.runner.actions, lambda action: next(outputs))
        assert keys_of(resolved) == keys_of(candidate.actions), text
        return text
