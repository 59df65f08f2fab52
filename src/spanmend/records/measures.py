"""What a study knows of one failure, besides its case and its result."""

from typing import Literal, Self, get_args

from pydantic import Field

from spanmend.base import Model

Split = Literal["train", "eval"]
FaultKind = Literal["wrong_argument", "wrong_tool", "omitted", "extra", "swapped", "stale_value"]
UnitName = Literal[
    "single_step",
    "mrs",
    "widened",
    "fixed_window",
    "whole_suffix",
    "full_restart",
    "random_span",
    "last_step",
    "append_only",
]
Change = Literal["shift_left", "shift_right", "cut_first", "cut_last"]


class Planted(Model):
    kind: FaultKind
    step: int
    """In the failed run. For an omission, the step that it should have come before."""
    decoy: bool = False
    """By itself it would not have made the run fail."""


class Provenance(Model):
    """Of a generated failure. Only scoring reads it; no search does."""

    seed: int
    split: Split
    planted: tuple[Planted, ...]


class Unit(Model):
    """One way of choosing what to replace, and what came of it."""

    recovered: bool | None
    """None if the budget ran out first, or an attempt could not be judged."""
    start: int | None = None
    replaced: int | None = None
    inserted: int | None = None
    steps_executed: int | None = None
    """Those of the repaired run that follow its kept prefix."""


class Causes(Model):
    """An explanation's causes as a repair unit."""

    recovered: bool
    removed: int | None = None
    inserted: int | None = None
    carried: int | None = None
    """Later calls that were only given the new ids. A span must replace those, or do without."""
    runs_judged: int


class Measures(Model):
    """What is None, or missing from `neighbours`, was not settled or does not apply."""

    units: dict[UnitName, Unit]
    neighbours: dict[Change, bool] = Field(default_factory=dict)
    shortest_length: int | None = None
    """Of any length, whatever the study's cap."""
    greedy_length: int | None = None
    separate_edits_do: bool | None = None
    separate_length: int | None = None
    attempts: int
    causes: Causes | None = None

    @classmethod
    def unsettled(cls) -> Self:
        return cls(units=dict.fromkeys(get_args(UnitName), Unit(recovered=None)), attempts=0)
