"""The `environment` of a case that brings its own world, as a Python script."""

from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field, JsonValue

from spanmend.cases.archives import content_digest
from spanmend.cases.case import MAX_TIMEOUT, Case, Language
from spanmend.environments.protocol import Environment, Fidelity, OpenableSpec
from spanmend.environments.shell.normalisers import NORMALISERS
from spanmend.sandboxes.protocol import SandboxOptions

_KINDS = {"bash": "command", "text": "command", "json": "tool_call", "python": "code"}


class BridgeSpec(OpenableSpec):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    kind: Literal["bridge"] = "bridge"
    files: Path
    script: str = Field(default="world.py", pattern=r"^[\w.-]+(/[\w.-]+)*$", max_length=255)
    """Among the `files`."""
    written_in: Language = Field(alias="language")
    config: dict[str, JsonValue] = Field(default_factory=dict)
    timeout: float = Field(default=60, gt=0, le=MAX_TIMEOUT)

    fidelity = Fidelity(NORMALISERS, strict=True)

    @property
    def own_check(self) -> str:
        return f"the verdict of {self.script}"

    @property
    def language(self) -> Language:
        return self.written_in

    @property
    def action_kinds(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset({_KINDS[self.language]})

    def start_state(self) -> JsonValue:
        return [self.kind, content_digest(self.files), self.script, self.language, self.config]

    def open(self, case: Case, options: SandboxOptions) -> Environment:
        from spanmend.environments.bridge.environment import BridgeEnvironment, Guest

        guest = Guest(self.script, self.config, self.fidelity, self.files, timeout=self.timeout)
        return BridgeEnvironment(guest, case, options)

    @classmethod
    def require(cls, options: SandboxOptions) -> None:
        from spanmend.environments.bridge.environment import require_bridge

        require_bridge(options)
