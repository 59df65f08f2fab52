"""The settings of the two studies."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from spanmend.records.search import Limits
from spanmend.settings.common import OutputSettings, SandboxBlockSettings
from spanmend.text import split_at_commas

_Jobs = Field(0, ge=0, description="Shards at once. Default: one a core, up to 8.")


class ControlledSettings(OutputSettings):
    study: ClassVar[str] = "controlled"
    panel = "Study"

    run_name: str = Field(
        "",
        title="Study Name",
        pattern=r"^(\w[\w.-]{0,99})?$",
        description="Names the study, and its folder by default.",
    )
    environment: Literal["tools", "booking"] = Field("tools", description="Where tasks are set.")
    failure_set: Literal["basic", "extended"] = Field(
        "extended", description="basic: one fault. extended: also cascades, two faults and decoys."
    )
    seeds: list[int] = Field(
        [3, 7, 11], min_length=1, description="The generator's seeds, joined by commas."
    )
    train_count: int = Field(512, ge=0, le=99_999, description="Failures a seed to search only.")
    eval_count: int = Field(
        64, ge=0, le=99_999, description="Failures a seed on which units and audits run too."
    )
    min_span_length: int = Field(
        0, ge=0, description="The shortest span to try; 0 inserts. Default: 0."
    )
    max_span_length: int = Field(4, ge=0, description="The longest span to try.")
    min_steps: int = Field(6, ge=6, le=64, description="The fewest calls in a task.")
    max_steps: int = Field(16, ge=6, le=64, description="The most calls in a task.")
    jobs: int = _Jobs

    @field_validator("seeds", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        return split_at_commas(value)

    @field_validator("seeds")
    @classmethod
    def _each_once(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds) or not all(0 <= seed < 2**63 for seed in seeds):
            raise ValueError("each seed should be given once, and be from 0 to 2^63 - 1")
        return sorted(seeds)

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if self.min_span_length > self.max_span_length or self.min_steps > self.max_steps:
            raise ValueError("a minimum is greater than its maximum")
        if not self.train_count + self.eval_count:
            raise ValueError("train_count and eval_count are both 0")
        return self

    def limits(self) -> Limits:
        return Limits(
            min_span_length=self.min_span_length,
            max_span_length=self.max_span_length,
            suffix="keep",
        )

    def defining(self) -> dict[str, JsonValue]:
        return {"study": self.study, **super().defining()}


class AuditSettings(SandboxBlockSettings, OutputSettings):
    study: ClassVar[str] = "audit"
    panel = "Study"

    run: str = Field(
        min_length=1, title="Run Folder", description="A finished run of repair, or a study."
    )
    max_attempts: int = Field(2000, ge=0, description="A cap on each case's attempts; 0 is none.")
    jobs: int = _Jobs

    def defining(self) -> dict[str, JsonValue]:
        return {"study": self.study, **super().defining()}


StudySettings = ControlledSettings | AuditSettings
