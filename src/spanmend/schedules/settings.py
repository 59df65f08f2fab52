"""The settings of the scheduled flows. Their `out` holds many runs."""

from pydantic import Field

from spanmend.settings.flows import ExplainSettings, RepairSettings, ReplaySettings

_Inboxes = Field(min_length=1, description="The folders in which logs arrive.")
_Settling = Field(60, ge=0, description="A log that changed less long ago waits for the next run.")


class ExplainInboxSettings(ExplainSettings):
    inputs: list[str] = _Inboxes
    out: str = Field("", description="Holds a run for each night. Default: runs/explain-inbox.")
    settle_seconds: float = _Settling

    def for_a_night(self) -> ExplainSettings:
        return ExplainSettings.model_validate(self.model_dump(exclude={"settle_seconds"}))


class RepairInboxSettings(RepairSettings):
    inputs: list[str] = _Inboxes
    out: str = Field("", description="Holds a run for each night. Default: runs/inbox.")
    settle_seconds: float = _Settling

    def for_a_night(self) -> RepairSettings:
        return RepairSettings.model_validate(self.model_dump(exclude={"settle_seconds"}))


InboxSettings = ExplainInboxSettings | RepairInboxSettings


class CorpusSettings(ReplaySettings):
    out: str = Field("", description="Holds a run for each day. Default: runs/corpus.")

    def for_replay(self) -> ReplaySettings:
        return ReplaySettings.model_validate(self.model_dump())
