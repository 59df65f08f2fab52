"""A method's trial: rollouts from its prefixes, until one recovers or the budget is spent."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from spanmend.cases.actions import keys_of
from spanmend.errors import EnvironmentFailure
from spanmend.models.exchange import Ask
from spanmend.models.failures import TooLong
from spanmend.proposers.protocol import Span
from spanmend.regeneration.claims import Method, Rollout, Terms, Trial
from spanmend.regeneration.policies import Episode, Policy
from spanmend.regeneration.prefixes import allowed_prefixes, prefixes
from spanmend.regeneration.purse import Purse, Stop
from spanmend.search.bench import Bench
from spanmend.search.spans import Candidate


@dataclass(frozen=True)
class Hint:
    """The model's pick, and what it cost. A method that uses it pays for it."""

    step: int | None = None
    tokens: int = 0


@dataclass
class Trials:
    bench: Bench
    policy: Policy
    terms: Terms
    ask: Ask
    stop: Stop
    spend_attempt: Callable[[], None]
    confirm: Callable[[Candidate], object]
    """Raises BothVerdicts unless it passes again."""
    finished: list[Trial] = field(default_factory=list)
    winner: Candidate | None = None
    """The recovery with the longest prefix so far."""
    _confirmed: set[tuple[Span, tuple[str, ...]]] = field(default_factory=set)

    def run(self, method: Method, sample: int, hint: Hint) -> None:
        """Raises OutOfBudget at a cap of the case or the run."""
        purse = Purse(self.terms, self.stop, hint.tokens * (method in ("search", "keep")))
        made: list[Rollout] = []
        steps = len(self.bench.actions)
        for kept in prefixes(method, steps, hint.step, made, again=self.policy.varies):
            if not purse.allows(name := f"{method} {sample}.{len(made) + 1} from {kept}"):
                break
            self.spend_attempt()
            made.append(self._roll_out(kept, purse, name))
            purse.steps += max(1, made[-1].steps)  # or a policy that gives up would never be done
            if purse.overruled:
                raise purse.overruled
        best = max((each.kept for each in made if each.recovered), default=None)
        judged = allowed_prefixes(method, steps) and all(r.recovered is not None for r in made)
        self.finished.append(
            Trial(
                method=method,
                sample=sample,
                recovered=True if best is not None else False if judged else None,
                kept=best,
                steps=purse.steps,
                tokens=purse.tokens,
                rollouts=tuple(made),
            )
        )

    def _roll_out(self, kept: int, purse: Purse, name: str) -> Rollout:
        bench, episode = self.bench, None
        prefix = [*zip(bench.actions[:kept], bench.replayed.observations, strict=False)]
        try:
            with closing(bench.after_prefix(kept)) as position:
                ask = purse.paying(self.ask, name)
                episode = Episode(position, prefix, purse.steps_for_a_rollout, ask)
                stopped, passed, reason = self._play(episode)
        except EnvironmentFailure as failure:
            stopped, passed, reason = str(failure), None, str(failure)
        added = tuple(action for action, _ in episode.added) if episode else ()
        candidate = Candidate(Span(kept + 1, len(bench.actions) - kept), added, self.terms.policy)
        bench.record(candidate, "regenerate", passed, reason)
        if passed:
            self._confirm(candidate)
            if not self.winner or self.winner.span.start < candidate.span.start:
                self.winner = candidate
        cut = purse.out_of_tokens or purse.steps_for_a_rollout <= len(added) < self.terms.max_steps
        return Rollout(
            kept=kept, steps=len(added), stopped=stopped, recovered=passed, cut_short=cut
        )

    def _confirm(self, candidate: Candidate) -> None:
        """Samples often agree to the letter, and one confirmation then serves them all."""
        if (key := (candidate.span, keys_of(candidate.replacement))) not in self._confirmed:
            self.confirm(candidate)
            self._confirmed.add(key)

    def _play(self, episode: Episode) -> tuple[str, bool | None, str]:
        try:
            stopped = self.policy.go_on(episode)
        except TooLong as refusal:  # a shorter prefix may fit
            why = f"the model refused its request as too long ({refusal})"
            return why, False if episode.added else None, why
        if episode.forfeited:
            return stopped, False, "the dialogue did not come to its end"
        verdict = episode.position.judge()
        return stopped, verdict.passed, verdict.reason
