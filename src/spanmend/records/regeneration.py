"""What regenerating a suffix can claim."""

from typing import Literal

from spanmend.base import Model

Method = Literal["search", "keep", "restart", "continue"]
PolicyName = Literal["model", "planner"]


class RegenerationTerms(Model):
    """The same for every method and sample."""

    policy: PolicyName
    max_steps: int
    """From one prefix."""
    step_budget: int
    token_budget: int
    """Both cover all the prefixes that a method tries. 0 tokens is no cap."""


class Rollout(Model):
    """The policy went on from one prefix, and the check judged where it ended."""

    kept: int
    steps: int
    stopped: str
    recovered: bool | None
    """True only once it is confirmed. None if it could not be judged."""
    cut_short: bool = False
    """The trial's budget ended it, so its failure says little of the prefix."""

    @property
    def never_began(self) -> bool:
        return self.recovered is None and not self.steps


class Trial(Model):
    """One method, with one budget."""

    method: Method
    sample: int
    recovered: bool | None
    """None if no rollout recovered and one could not be judged, or there was no prefix to try."""
    kept: int | None
    """The longest prefix that recovered."""
    steps: int
    tokens: int
    rollouts: tuple[Rollout, ...]


class Signals(Model):
    """What is known of a failed run before anything is tried."""

    steps: int
    first_divergence: int | None
    progress_gained: float | None
    """The most that the environment reported after any step, less that of the start state.
    The router does not read it: it is often coarse, and may rest on the hidden state."""
    failing_since: int | None = None
    """The step since which the check has failed as it does at the end, if not from the start."""
    pick: int | None
    """Model-labelled."""


class Route(Signals):
    choice: Literal["keep", "restart"]
    why: str


class Regeneration(RegenerationTerms):
    samples: int
    route: Route | None
    trials: tuple[Trial, ...]
    """Those that ran to their end."""
    stopped: str | None
    """The case's or the run's cap that cut it short."""
