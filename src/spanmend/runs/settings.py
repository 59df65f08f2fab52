"""Each flow's settings. Flags, a config file and Prefect's form all fill these, by the same names.

No field is optional, since `X | None` makes a poor form: an empty text or 0 means "not set".
"""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from spanmend import plugins
from spanmend.base import Model
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.search.claims import Limits, Suffix

_NO_BEARING_ON_RESULTS = {"inputs", "out", "jobs", "allow_path", "sandbox_block", "run_store_block"}


class ReplaySettings(Model):
    flow: ClassVar[Literal["replay", "repair"]] = "replay"

    inputs: list[str] = Field(
        min_length=1, description="Case files, tau2 results files, or folders of them."
    )
    out: str = Field("", description="A new or empty run folder. Default: a new one under runs/.")
    jobs: int = Field(0, ge=0, description="Cases worked on at once. 0: one a core, up to 8.")
    strict: bool = Field(False, description="Compare outputs as well as exit codes.")
    max_divergence: float = Field(
        0.1, ge=0, le=1, description="The share of compared steps that may diverge."
    )
    sandbox: Literal["auto", "bubblewrap"] = Field("auto", description="Where commands run.")
    allow_network: bool = Field(False, description="Grant the network to cases that ask for it.")
    mount: list[str] = Field([], description="A host folder to show read-only in the sandbox.")
    allow_path: list[str] = Field(
        [], description="A folder, besides its own, that a case's paths may lead into."
    )
    sandbox_block: str = Field("", description="The name of a saved Sandbox block.")
    run_store_block: str = Field("", description="The name of a saved Run Store block.")

    @field_validator("inputs", "mount", "allow_path", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    def sandbox_options(self) -> SandboxOptions:
        mounts = tuple(Path(mount).expanduser().absolute() for mount in self.mount)
        return SandboxOptions(allow_network=self.allow_network, mounts=mounts)

    def defining(self) -> dict[str, JsonValue]:
        return self.model_dump(mode="json", exclude=_NO_BEARING_ON_RESULTS)


class RepairSettings(ReplaySettings):
    flow: ClassVar[Literal["replay", "repair"]] = "repair"

    proposer: list[str] = Field(
        ["delete", "reference"],
        min_length=1,
        description="Where replacements come from: delete, reference, donor.",
    )
    min_span_length: int = Field(0, ge=0, description="The shortest span to try; 0 inserts.")
    max_span_length: int = Field(4, ge=0, description="The longest span to try.")
    max_replacement_length: int = Field(5, ge=1, description="The longest slice of a donor.")
    suffix: Suffix = Field(
        "keep", description="keep: later steps run again. strict: and must give back the same."
    )
    max_attempts: int = Field(0, ge=0, description="A cap on each case's attempts. 0: none.")
    no_snapshots: bool = Field(
        False, description="Replay every attempt from the start, with no memo and no timeline."
    )

    @field_validator("proposer", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        given = [value] if isinstance(value, str) else value
        if not isinstance(given, list) or not all(isinstance(text, str) for text in given):
            return value
        names = [name.strip() for text in given for name in text.split(",") if name.strip()]
        for name in names:
            plugins.load("proposer", name)
        return list(dict.fromkeys(names))

    @model_validator(mode="after")
    def _lengths_in_order(self) -> Self:
        if self.min_span_length > self.max_span_length:
            raise ValueError("min_span_length is greater than max_span_length")
        return self

    def limits(self) -> Limits:
        return Limits(
            min_span_length=self.min_span_length,
            max_span_length=self.max_span_length,
            suffix=self.suffix,
            max_attempts=self.max_attempts or None,
        )
