"""The groups of settings of the methods: the span search, the fix loop and regeneration."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from spanmend import plugins
from spanmend.records.regeneration import PolicyName, RegenerationTerms
from spanmend.records.search import Limits
from spanmend.settings.base import SettingsGroup
from spanmend.text import split_at_commas

DEFAULT_PROPOSERS = ("delete", "reference")


class SearchSettings(SettingsGroup):
    panel = "Search"

    proposer: list[str] = Field(
        [],
        description="Any of delete, reference, donor and model, joined by commas. "
        "Default: delete and reference, donor with --tools or --mcp, and model if one is named.",
    )
    adapter: str = Field("", description="A folder that `train` wrote, whose model also proposes.")
    min_span_length: int = Field(
        0, ge=0, description="The shortest span to try; 0 inserts. Default: 0."
    )
    max_span_length: int = Field(4, ge=0, description="The longest span to try.")
    max_replacement_length: int = Field(5, ge=1, description="The longest slice of a donor.")
    max_model_spans: int = Field(6, ge=1, description="The spans that the model is asked about.")
    pick: Literal["auto", "always", "never"] = Field(
        "auto",
        description="Ask the model which step went wrong. auto: before it is asked for repairs.",
    )
    suffix: Literal["keep", "strict", "regenerate"] = Field(
        "keep",
        description="keep: later steps run again. strict: and must give back the same. "
        "regenerate: a policy goes on from a prefix.",
    )

    @field_validator("proposer", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        names = split_at_commas(value)
        known = [*plugins.installed("proposer"), "model"]
        for name in names:
            if name not in known:
                raise ValueError(f"unknown proposer {name!r}; choose from {', '.join(known)}")
        return list(dict.fromkeys(names))

    @model_validator(mode="after")
    def _lengths_in_order(self) -> Self:
        if self.min_span_length > self.max_span_length:
            raise ValueError("min_span_length is greater than max_span_length")
        return self

    @property
    def regenerates(self) -> bool:
        return self.suffix == "regenerate"

    @property
    def finite_proposers(self) -> list[str]:
        """The proposers other than `model`. An `exact` certificate rests on these."""
        names = () if self.regenerates else self.proposer or DEFAULT_PROPOSERS
        return [name for name in names if name != "model"]

    def limits(self) -> Limits:
        return Limits(
            min_span_length=self.min_span_length,
            max_span_length=self.max_span_length,
            suffix="strict" if self.suffix == "strict" else "keep",
        )


class FixLoopSettings(SettingsGroup):
    panel = "Fix loop"

    fix_attempts: int = Field(3, ge=1, description="The attempts of the fix loop on one span.")
    ask_again: int = Field(
        2,
        ge=0,
        description="How often an attempt asks again if the reply has been tried. 0: it runs.",
    )
    no_feedback: bool = Field(False, description="Send the first prompt again for every attempt.")
    no_evidence: bool = Field(
        False, description="Do not tell the model which step and which lines broke the check."
    )
    show_check_output: bool = Field(False, description="Show the model what the check printed.")
    max_fix_cases: int = Field(0, ge=0, description="Ask about a seeded sample of N cases only.")


class RegenerationSettings(SettingsGroup):
    panel = "With --suffix regenerate"

    policy: PolicyName = Field(
        "model",
        description="Who goes on: the model, or the environment's planner, which is an oracle.",
    )
    method: Literal["search", "route", "compare"] = Field(
        "search",
        description="search: find the longest prefix that recovers. route: keep a "
        "prefix or restart, as the router says. compare: keep, restart and continue, matched.",
    )
    samples: int = Field(1, ge=1, le=1000, description="The trials of each method.")
    max_steps: int = Field(50, ge=1, description="The most new steps after one prefix.")
    step_budget: int = Field(200, ge=1, description="The most new steps in one trial.")
    token_budget: int = Field(
        0, ge=0, description="The most tokens sent and received in one trial; 0 is no cap."
    )

    def terms(self) -> RegenerationTerms:
        return RegenerationTerms.model_validate(self, from_attributes=True)
