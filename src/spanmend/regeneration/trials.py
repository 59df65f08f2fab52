"""A method's trial: rollouts from its prefixes, until one recovers or the budget is spent."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from spanmend.cases.actions import keys_of
from spanmend.errors import EnvironmentFailure
from spanmend.execution.protocol import AttemptOutcome
from spanmend.execution.replacement import SpanReplacement
from spanmend.execution.runner import AttemptRunner
from spanmend.models.exchange import Ask
from spanmend.models.failures import TooLong
from spanmend.proposers.protocol import Span
from spanmend.records.regeneration import Method, RegenerationTerms, Rollout, Trial
from spanmend.regeneration.budget import Stop, TrialBudget
from spanmend.regeneration.policies import Episode, Policy
from spanmend.regeneration.prefixes import allowed_prefixes, prefixes


@dataclass(frozen=True)
class Hint:
    """The model's pick, and what it cost. A method that uses it pays for it."""

    step: int | None = None
    tokens: int = 0


@dataclass
class Regenerator:
    """A regenerator runs one case's trials, and keeps their results."""

    runner: AttemptRunner
    policy: Policy
    terms: RegenerationTerms
    ask: Ask
    stop: Stop
    spend_attempt: Callable[[], None]
    finished: list[Trial] = field(default_factory=list)
    winner: SpanReplacement | None = None
    """The recovery with the longest prefix so far."""
    _confirmed: set[tuple[Span, tuple[str, ...]]] = field(default_factory=set)

    def run(self, method: Method, sample: int, hint: Hint) -> None:
        """Raises OutOfBudget at a cap of the case or the run."""
        budget = TrialBudget(self.terms, self.stop, hint.tokens * (method in ("search", "keep")))
        made: list[Rollout] = []
        steps = len(self.runner.actions)
        for kept in prefixes(method, steps, hint.step, made, again=self.policy.varies):
            if not budget.allows(name := f"{method} {sample}.{len(made) + 1} from {kept}"):
                break
            self.spend_attempt()
            made.append(self._roll_out(kept, budget, name))
            budget.steps += max(1, made[-1].steps)  # or a policy that gives up would never be done
            if budget.overruled:
                raise budget.overruled
        best = max((each.kept for each in made if each.recovered), default=None)
        judged = allowed_prefixes(method, steps) and all(r.recovered is not None for r in made)
        self.finished.append(
            Trial(
                method=method,
                sample=sample,
                recovered=True if best is not None else False if judged else None,
                kept=best,
                steps=budget.steps,
                tokens=budget.tokens,
                rollouts=tuple(made),
            )
        )

    def _roll_out(self, kept: int, budget: TrialBudget, name: str) -> Rollout:
        runner, episode = self.runner, None
        prefix = [*zip(runner.actions[:kept], runner.recorded.observations, strict=False)]
        try:
            with closing(runner.after_prefix(kept)) as position:
                ask = budget.paying(self.ask, name)
                episode = Episode(position, prefix, budget.steps_for_a_rollout, ask)
                stopped, passed, reason = self._play(episode)
        except EnvironmentFailure as failure:
            stopped, passed, reason = str(failure), None, str(failure)
        added = tuple(action for action, _ in episode.added) if episode else ()
        candidate = SpanReplacement(
            Span(kept + 1, len(runner.actions) - kept), added, self.terms.policy
        )
        runner.record(candidate, AttemptOutcome("regenerate", passed, reason))
        if passed:
            self._confirm(candidate)
            if not self.winner or self.winner.span.start < candidate.span.start:
                self.winner = candidate
        cut = (
            budget.out_of_tokens or budget.steps_for_a_rollout <= len(added) < self.terms.max_steps
        )
        return Rollout(
            kept=kept, steps=len(added), stopped=stopped, recovered=passed, cut_short=cut
        )

    def _confirm(self, candidate: SpanReplacement) -> None:
        """Samples often agree to the letter, and one confirmation then serves them all."""
        if (key := (candidate.span, keys_of(candidate.actions))) not in self._confirmed:
            self.runner.confirm((candidate,), may_search_again=False)
            self._confirmed.add(key)

    def _play(self, episode: Episode) -> tuple[str, bool | None, str]:
        try:
            stopped = self.policy.go_on(episode)
        except TooLong as refusal:  # a shorter prefix may fit
            why = f"the model refused its request as too long ({refusal})"
            return why, False if episode.added else None, why
        if episode.forfeited:
            return stopped, False, "the dialogue did not come to its end"
        verdict = self.runner.accept(episode.position.judge())
        return stopped, verdict.passed, verdict.reason
