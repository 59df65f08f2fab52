"""The settings of the two scheduled flows. Their `out` holds many runs."""

from pydantic import Field

from spanmend.settings.flows import RepairSettings, ReplaySettings


class InboxSettings(RepairSettings):
    inputs: list[str] = Field(min_length=1, description="The folders in which logs arrive.")
    out: str = Field("", description="Holds a run for each night. Default: runs/inbox.")
    settle_seconds: float = Field(
        60, ge=0, description="A log that changed less long ago waits for the next run."
    )

    def for_repair(self) -> RepairSettings:
        return RepairSettings.model_validate(self.model_dump(exclude={"settle_seconds"}))


class CorpusSettings(ReplaySettings):
    out: str = Field("", description="Holds a run for each day. Default: runs/corpus.")

    def for_replay(self) -> ReplaySettings:
        return ReplaySettings.model_validate(self.model_dump())
