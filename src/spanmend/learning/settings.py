"""The settings of `dataset`, `train`, `evaluate`, and of the flow that joins them."""

from pathlib import Path
from typing import Literal, Self, TypeVar, get_args

from pydantic import Field, field_validator, model_validator

from spanmend.base import Model
from spanmend.settings.base import SettingsGroup
from spanmend.settings.common import SandboxSettings
from spanmend.text import flag, split_at_commas

Supervision = Literal["single_step", "mrs", "whole_suffix", "full_restart"]
"""These go from the narrowest to the widest."""
DEFAULT_MODEL = "Qwen/Qwen3-4B-Instruct-2507"

_Runs = Field(min_length=1, description="Finished runs of repair, or studies.")
_Dataset = Field(min_length=1, description="A folder that `dataset` wrote.")
M = TypeVar("M", bound=Model)


class _Examples(SandboxSettings):
    panel = "Dataset"

    sets: list[Supervision] = Field(
        list(get_args(Supervision)),
        min_length=1,
        description="The kinds of supervision, joined by commas. Only failures with all are used.",
    )
    eval_share: float = Field(
        0.2, ge=0, le=1, description="The share of tasks held out, where no study has split them."
    )
    output_chars: int = Field(1000, ge=2, description="The most of a step's output that is shown.")
    max_attempts: int = Field(200, ge=1, description="A cap on a case's attempts in a sandbox.")

    @field_validator("sets", mode="before")
    @classmethod
    def _each_once(cls, value: object) -> list[str]:
        return [*dict.fromkeys(split_at_commas(value))]


class _Recipe(SettingsGroup):
    panel = "Training"

    model: str = Field(
        DEFAULT_MODEL, min_length=1, description="A causal model: its Hugging Face name, or folder."
    )
    epochs: int = Field(2, ge=1, description="Passes over the examples.")
    max_steps: int = Field(
        0, ge=0, description="Stop early. The learning rate still follows the plan for --epochs."
    )
    batch_size: int = Field(8, ge=1, description="Examples for each step of the optimiser.")
    learning_rate: float = Field(
        2e-4, gt=0, le=1, description="The rate after a 5% warm-up. It then falls linearly."
    )
    rank: int = Field(16, ge=1, le=1024, description="The rank of the LoRA matrices.")
    layers: int = Field(0, ge=0, description="Adapt only the top N layers. Default: all.")
    max_length: int = Field(8192, ge=1, description="Leave out examples of more tokens.")
    seed: int = Field(
        0, ge=0, lt=2**32, description="Seeds the adapter's start and the order. Default: 0."
    )
    checkpoint_steps: int = Field(50, ge=1, description="Steps between checkpoints.")


class _Asking(SandboxSettings):
    panel = "Evaluation"

    shots: int = Field(1, ge=0, description="Training examples shown to the untuned model.")
    max_reply_tokens: int = Field(1024, ge=1, description="A longer answer is unparseable.")
    replies_at_once: int = Field(16, ge=1, description="Failures in one batch.")


class DatasetSettings(_Examples):
    runs: list[str] = Field(
        min_length=1,
        description="Finished runs of explain or repair, or studies (not with --for-judges).",
    )
    out: str = Field("dataset", min_length=1, description="A new folder, or a dataset to replace.")
    for_judges: bool = Field(
        False, description="Write explanations as a benchmark for judges, and no training sets."
    )

    @model_validator(mode="after")
    def _has_no_unused_flag(self) -> Self:
        only_for_training = {"sets", "max_attempts", *SandboxSettings.model_fields}
        if self.for_judges and (unused := sorted(self.given & only_for_training)):
            raise ValueError(
                f"{flag(unused[0])} would have no effect: --for-judges writes no training sets, "
                "and executes nothing"
            )
        return self


class TrainSettings(_Recipe):
    dataset: str = _Dataset
    out: str = Field("adapter", min_length=1, description="A new folder, or a training to resume.")
    set: Supervision | None = Field(
        None, description="The supervision. Default: the widest that the dataset has."
    )


class EvaluateSettings(_Asking):
    dataset: str = _Dataset
    out: str = Field("evaluation", min_length=1, description="A new folder, or one to add to.")
    adapter: list[str] = Field([], description="A folder that `train` wrote. May be repeated.")
    model: str = Field("", description="An untuned model to evaluate.")
    give_span: bool = Field(
        False, description="Begin each answer with the shortest span, and score only the rest."
    )


class LearningSettings(_Examples, _Recipe, _Asking):
    runs: list[str] = _Runs
    out: str = Field("learning", min_length=1, description="A new folder, or one to resume.")

    def for_dataset(self) -> DatasetSettings:
        return self._part(DatasetSettings, out=self._inside("dataset"))

    def for_training(self) -> list[TrainSettings]:
        dataset = self._inside("dataset")
        return [
            self._part(TrainSettings, dataset=dataset, set=each, out=self._inside("adapters", each))
            for each in self.sets
        ]

    def for_evaluation(self) -> EvaluateSettings:
        return self._part(
            EvaluateSettings,
            dataset=self._inside("dataset"),
            adapter=[each.out for each in self.for_training()],
            out=self._inside("evaluation"),
        )

    def _inside(self, *names: str) -> str:
        return str(Path(self.out, *names))

    def _part(self, kind: type[M], **own: object) -> M:
        return kind.model_validate(self.model_dump(include={*kind.model_fields}) | own)
