"""The `environment` of a shell case."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, JsonValue, StringConstraints

from spanmend.cases.actions import ShellText
from spanmend.cases.archives import content_digest
from spanmend.cases.case import MAX_TIMEOUT, Case
from spanmend.environments.protocol import Environment, OpenableSpec
from spanmend.sandboxes.protocol import SandboxOptions

_VariableName = Annotated[str, StringConstraints(pattern=r"^[^=\x00-][^=\x00]*$")]


class ShellSpec(OpenableSpec):
    kind: Literal["shell"] = "shell"
    image: str | None = None
    files: Path | None = None
    setup: tuple[ShellText, ...] = ()
    workdir: ShellText = Field(default="/app", pattern="^/")
    shell: Literal["fresh", "persistent"] = "fresh"
    env: dict[_VariableName, ShellText] = Field(default_factory=dict)
    timeout: float = Field(default=60, gt=0, le=MAX_TIMEOUT)
    network: bool = False

    action_kinds = frozenset({"command", "edit"})
    takes_check = True

    def start_state(self) -> JsonValue:
        files = content_digest(self.files) if self.files else None
        return {**self.model_dump(mode="json", exclude={"timeout"}), "files": files}

    # The sandbox is imported late, so that reading cases works where it does not (macOS, Windows).
    def open(self, case: Case, options: SandboxOptions) -> Environment:
        from spanmend.environments.shell.environment import ShellEnvironment

        return ShellEnvironment(case, self, options)

    @classmethod
    def require(cls, options: SandboxOptions) -> None:
        from spanmend.sandboxes.choose import require_sandbox

        require_sandbox(options)
