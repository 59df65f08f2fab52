"""The `environment` of a case whose tools are a team's own."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, JsonValue

from spanmend.base import Model
from spanmend.cases.actions import ShellText, Turn
from spanmend.cases.archives import content_digest
from spanmend.cases.case import MAX_TIMEOUT, Case
from spanmend.environments.own_tools.outputs import values_of
from spanmend.environments.protocol import Environment, Fidelity, OpenableSpec
from spanmend.sandboxes.protocol import SandboxOptions

HOW_TO_RUN_THEM = 'give --tools FILE for Python functions, or --mcp "COMMAND" for an MCP server'


class Functions(Model):
    """The tools are a module's public functions."""

    kind: Literal["functions"] = "functions"
    module: str = Field(pattern=r"^[^/\x00][^\x00]*\.py$")
    """Among the `files`."""
    judge: str = "judge"


class McpServer(Model):
    kind: Literal["mcp"] = "mcp"
    command: ShellText
    verify: ShellText
    """It runs once the server has ended, and passes if it exits 0."""


class OwnToolsSpec(OpenableSpec):
    kind: Literal["own_tools"] = "own_tools"
    files: Path | None = None
    source: Functions | McpServer | None = Field(None, discriminator="kind")
    """A log does not say what ran its tools, so an importer leaves this and `files` out."""
    timeout: float = Field(default=60, gt=0, le=MAX_TIMEOUT)
    system_prompt: str = ""
    schemas: tuple[dict[str, JsonValue], ...] = ()
    """Each tool's `name`, `description` and `parameters`, if the log has them."""
    metadata: dict[str, JsonValue] = Field(default_factory=dict)
    dialogue: tuple[Turn, ...] = ()

    action_kinds = frozenset({"tool_call"})
    is_a_chat = True
    fidelity = Fidelity({"notation": values_of})

    @property
    def own_check(self) -> str:
        if isinstance(self.source, Functions):
            return f"the function {self.source.judge} in {self.source.module}"
        return self.source.verify if self.source else ""

    @property
    def turns(self) -> tuple[Turn, ...]:
        return self.dialogue

    def with_turns(self, turns: tuple[Turn, ...]) -> Self:
        return self.model_copy(update={"dialogue": turns})

    @property
    def task_key(self) -> str | None:
        return None if (id := self.metadata.get("task_id")) is None else str(id)

    def start_state(self) -> JsonValue:
        source = self.source.model_dump(mode="json") if self.source else None
        return [self.kind, content_digest(self.files) if self.files else None, source]

    def open(self, case: Case, options: SandboxOptions) -> Environment:
        from spanmend.environments.own_tools.environment import OwnToolsEnvironment

        return OwnToolsEnvironment(self, case, options)

    @classmethod
    def require(cls, options: SandboxOptions) -> None:
        from spanmend.environments.bridge.environment import require_bridge

        require_bridge(options)
