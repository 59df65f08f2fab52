"""What a result says of the step to fix, of a model's prompts, and of an agent's ending."""

from typing import Literal

from spanmend.base import Model


class Target(Model):
    step: int
    chosen_by: Literal["at", "label", "first_failure"]


class Reproduction(Target):
    """What the replay up to the step showed."""

    failed: bool
    """Whether the step exited non-zero or timed out. A flip means little if it did not."""
    signature: str | None
    reproduced: bool
    """The prefix holds, and the step itself did not diverge."""
    signature_reproduced: bool
    """True too if there is no signature to miss."""


class Shown(Model):
    """What a case's prompts could hold, besides its task, its prefix and its span."""

    suffix: bool
    feedback: bool
    check_output: bool
    reference: bool = False
    evidence: bool = False
    """The breaking steps and the lines that were found with no reference."""


class AgentEnding(Model):
    claimed: bool
    """Whether the agent said that it had succeeded."""
    stopped: str
