"""One method's budget of steps and tokens."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from spanmend.base import digest_of
from spanmend.errors import OutOfBudget
from spanmend.models.exchange import Ask, Asking, Exchange
from spanmend.records.regeneration import RegenerationTerms

Stop = Callable[[str], AbstractContextManager[None]]
"""Records a stop at a named point, so that a replay, whose decisions cost nothing, stops there."""

_SEEDS = 2**31


@dataclass
class TrialBudget:
    terms: RegenerationTerms
    stop: Stop
    tokens: int = 0
    steps: int = 0
    out_of_tokens: bool = False
    """A request was held back for that."""
    overruled: OutOfBudget | None = None
    """A cap of the case or the run, which ends more than this method."""

    @property
    def steps_for_a_rollout(self) -> int:
        return min(self.terms.max_steps, self.terms.step_budget - self.steps)

    def allows(self, rollout: str) -> bool:
        try:
            self._require_tokens(rollout)
        except OutOfBudget:
            return False
        return self.steps_for_a_rollout > 0

    def paying(self, ask: Ask, rollout: str) -> Ask:
        """Each request gets a key and a seed of its own, or samples would be copies."""

        def paid(asking: Asking) -> Exchange:
            key, request = f"{rollout} {asking.key}", asking.request
            try:
                self._require_tokens(key)
            except OutOfBudget:
                self.out_of_tokens = True
                raise
            if request.seed is not None:
                seed = int(digest_of([request.seed, key]), 16) % _SEEDS
                request = request.model_copy(update={"seed": seed})
            try:
                exchange = ask(replace(asking, key=key, request=request, attempt=None))
            except OutOfBudget as cap:
                self.overruled = cap
                raise
            self.tokens += exchange.tokens
            return exchange

        return paid

    def _require_tokens(self, point: str) -> None:
        with self.stop(f"tokens for {point}"):
            if 0 < self.terms.token_budget <= self.tokens:
                raise OutOfBudget(f"the budget of {self.terms.token_budget} tokens")
