"""The settings of `replay`, `explain`, `repair`, `fix` and `run`, each composed of groups."""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, JsonValue, model_validator

from spanmend.cases.actions import ShellText
from spanmend.cases.case import MAX_TIMEOUT, Check
from spanmend.records.adapter_card import adapter_digest
from spanmend.settings.common import (
    CheckSettings,
    ComparisonSettings,
    InputSettings,
    OutputSettings,
    OverrideSettings,
    SandboxBlockSettings,
    WorkerSettings,
)
from spanmend.settings.methods import FixLoopSettings, RegenerationSettings, SearchSettings
from spanmend.settings.model import AttemptCaps, CaseCaps, ExplanationCaps, ModelSettings
from spanmend.text import flag

Flow = Literal["replay", "explain", "repair", "fix", "run"]


class Settings(
    OverrideSettings, CheckSettings, SandboxBlockSettings, ModelSettings, CaseCaps, OutputSettings
):
    """Every flow that works on cases has these. A cap of 0 is none."""

    flow: ClassVar[Flow]

    @model_validator(mode="after")
    def _names_its_model(self) -> Self:
        # A replay may take the model's name from the run that it repeats.
        if (self.base_url or self.asks_model) and not self.has_model and self.flow != "replay":
            raise ValueError("no model is named; give --model or --model-block")
        return self

    @property
    def uses_model(self) -> bool:
        """Whether a model proposes actions, as opposed to answering questions."""
        return False

    @property
    def asks_model(self) -> bool:
        return self.uses_model or bool(self.questions)


class RecordingSettings(InputSettings, ComparisonSettings, WorkerSettings, Settings):
    """The flows that read recorded runs have these."""

    @model_validator(mode="after")
    def _has_one_kind_of_tools(self) -> Self:
        if self.tools and (self.mcp or self.verify):
            raise ValueError(
                "--tools has its own judge, so it goes with neither --mcp nor --verify"
            )
        if self.mcp and not self.verify:
            raise ValueError("--mcp needs --verify, a command that exits 0 if the files are right")
        if self.judge and not self.tools:
            raise ValueError("--judge needs --tools")
        if (self.tools or self.mcp) and not self.inputs:
            raise ValueError("--tools and --mcp need logs to be named")
        return self


class ReplaySettings(RecordingSettings):
    flow = "replay"
    panel = "Repeating a run"

    case: str = Field("", description="Of a run folder: repeat this case only.")
    fork: int | None = Field(
        None, ge=0, description="Of a run folder: repeat N decisions of each case, then ask anew."
    )


class RunSettings(Settings):
    flow = "run"
    panel = "Agent"

    goal: ShellText = Field(pattern=r"\S", description="What the agent is to do.")
    protect: list[str] = Field([], description="A glob of files that the agent must not change.")
    max_steps: int = Field(30, ge=1, description="The most commands that the agent may run.")
    timeout: float = Field(60, gt=0, le=MAX_TIMEOUT, description="Seconds a step.")

    @model_validator(mode="after")
    def _makes_a_check(self) -> Self:
        if self.protect and not self.verify:
            raise ValueError("--protect is part of the check, so it needs --verify")
        self.check()
        return self

    @property
    def uses_model(self) -> bool:
        return True

    def check(self) -> Check | None:
        return Check(command=self.verify, protect=(*self.protect,)) if self.verify else None


class ExplainingSettings(RecordingSettings, ExplanationCaps):
    """`explain` and `repair` share these."""

    @property
    def sees_reference(self) -> bool:
        return True


class ExplainSettings(ExplainingSettings):
    flow = "explain"
    panel = "Explanation"

    inputs: list[str] = Field(
        [], description="Logs, case files, or folders. Default: your project's latest session."
    )
    last: int = Field(
        0, ge=0, description="With no input: take the last N sessions, in order, as one run."
    )
    no_reference: bool = Field(
        False, description="Compare a run only with its own earlier states and with donors."
    )
    pick: Literal["always", "never"] = Field(
        "never",
        description="Ask the model which step went wrong, and score that against the explanation.",
    )

    @property
    def asks_model(self) -> bool:
        return super().asks_model or self.pick == "always"

    @property
    def sees_reference(self) -> bool:
        return not self.no_reference


class AttemptSettings(FixLoopSettings, RecordingSettings, AttemptCaps):
    """`repair` and `fix` share these."""

    @property
    def shows_evidence(self) -> bool:
        return not self.no_evidence


class RepairSettings(SearchSettings, AttemptSettings, ExplainingSettings, RegenerationSettings):
    flow = "repair"

    @model_validator(mode="after")
    def _fits_its_suffix(self) -> Self:
        if not self.regenerates:
            for name, field in RegenerationSettings.model_fields.items():
                if getattr(self, name) != field.default:
                    raise ValueError(f"{flag(name)} needs --suffix regenerate")
        elif self.adapter or {*self.proposer} - {"delete", "model"}:
            raise ValueError("with --suffix regenerate only the policy proposes; see --policy")
        return self

    @property
    def sees_reference(self) -> bool:
        """A run that keeps the reference from its search keeps it from its explanation too."""
        return "reference" in self.proposers

    @property
    def proposers(self) -> list[str]:
        if self.regenerates:
            return []
        return self.proposer or self.finite_proposers + ["model"] * self.has_model

    @property
    def finite_proposers(self) -> list[str]:
        """A team's own tools come with no reference, so its passing runs take that place."""
        wants_donors = bool(self.tools or self.mcp) and not (self.proposer or self.regenerates)
        return super().finite_proposers + ["donor"] * wants_donors

    @property
    def uses_model(self) -> bool:
        return self.policy == "model" if self.regenerates else "model" in self.proposers

    @property
    def asks_model(self) -> bool:
        picks = self.pick == "auto" and self.regenerates and self.has_model
        return super().asks_model or self.pick == "always" or picks

    def defining(self) -> dict[str, JsonValue]:
        adapter = self.adapter and adapter_digest(Path(self.adapter))
        return {**super().defining(), "proposer": [*self.proposers], "adapter": adapter}


class FixSettings(AttemptSettings):
    flow = "fix"
    panel = "Fix loop"

    at: int = Field(
        0, ge=0, description="The step to fix. Default: the labelled one, or the first that failed."
    )
    fix: Literal["auto", "none", "generate", "loop"] = Field(
        "auto",
        description="none: only reproduce the step. generate: one attempt. loop: --fix-attempts "
        "of them, with feedback. auto: generate with a model, and none without.",
    )
    fix_command: str = Field("", description="Your own fix, tried with no model.")
    signature: str = Field(
        "", description="Text that marks the failure. Default: the step's first line of error."
    )

    @model_validator(mode="after")
    def _has_one_source_of_fixes(self) -> Self:
        if self.fix_command and self.fix != "auto":
            raise ValueError("give --fix-command or --fix, not both")
        return self

    @property
    def uses_model(self) -> bool:
        if self.fix == "auto":
            return self.has_model and not self.fix_command
        return self.fix != "none"

    @property
    def shows_evidence(self) -> bool:
        return self.fix == "loop" and not (self.no_feedback or self.no_evidence)

    @property
    def attempts(self) -> int:
        if self.fix == "loop":
            return self.fix_attempts
        return int(self.uses_model or bool(self.fix_command))


FLOWS: dict[str, type[Settings]] = {
    kind.flow: kind
    for kind in (ReplaySettings, ExplainSettings, RepairSettings, FixSettings, RunSettings)
}
