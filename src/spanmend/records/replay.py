"""What a replay showed, step by step and as a whole."""

from collections.abc import Iterable
from typing import Self

from pydantic import Field

from spanmend.base import Model


class Symptoms(Model):
    """What a reader needs to see why a step diverged."""

    command: str
    printed: str
    """The end of what it printed in the replay."""
    cause: str | None
    """The likely one, where its output shows one."""


class Comparison(Model):
    compared: bool
    """False if the recording holds nothing to compare with."""
    divergence: str = ""
    """How the step diverged, if it did."""
    exit_code_equal: bool | None = None
    output_equal: bool | None = None
    normalisers: tuple[str, ...] = ()
    """Those without which the outputs would differ."""
    symptoms: Symptoms | None = Field(default=None, exclude_if=lambda found: found is None)
    harmful: bool = Field(default=False, exclude_if=lambda harmful: not harmful)
    """It diverged in a way that may have left another state than the recorded one."""


class Divergence(Model):
    step: int
    how: str
    symptoms: Symptoms | None = None
    harmful: bool = False

    def __str__(self) -> str:
        if not (seen := self.symptoms):
            return self.how
        printed = f" It printed: {seen.printed}" if seen.printed else ""
        cause = f" The likely cause: {seen.cause}." if seen.cause else ""
        return f"`{seen.command}`: {self.how}.{cause}{printed}"


class Share(Model):
    equal: int = 0
    of: int = 0

    def __str__(self) -> str:
        return f"{self.equal} of {self.of}"

    @classmethod
    def among(cls, results: Iterable[bool | None]) -> Self:
        known = [result for result in results if result is not None]
        return cls(equal=sum(known), of=len(known))


class ReplaySummary(Model):
    steps: int
    compared: int
    diverged: tuple[int, ...]
    divergences: tuple[Divergence, ...]
    normalisers: tuple[str, ...]
    check_passed: bool | None
    """None if there is no check, or it gave both verdicts."""
    check_reason: str | None
    exit_codes: Share = Share()
    outputs: Share = Share()
    """Each of the steps for which one was recorded. Outputs are normalised first."""
    end_state_differs: tuple[str, ...] | None = None
    """What is not as the recorded run left it; None if that is unknown."""
    verdict_equal: bool | None = None
    repeats: Share | None = None
    """How many replays held, if there were several. The rest is of the first."""

    @property
    def was_compared(self) -> bool:
        """Whether the recording held anything to compare the replay with."""
        return bool(self.compared) or (self.end_state_differs, self.verdict_equal) != (None, None)
