"""The `environment` of a ToolSandbox case. Reading it needs no ToolSandbox."""

import re
from functools import partial
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from spanmend.base import Model
from spanmend.cases.case import Case
from spanmend.environments.protocol import Environment, Fidelity, OpenableSpec
from spanmend.sandboxes.protocol import SandboxOptions

THRESHOLD = 0.8
"""For a milestone on what the agent says, this is a ROUGE-L of about a half."""

_ADDRESS = re.compile(r" at 0x[0-9A-Fa-f]+>")
"""The error for a missing row prints a polars expression."""
_Time = Annotated[float, Field(gt=0, lt=2**33)]
_Column = Literal[
    "MESSAGING.creation_timestamp", "REMINDER.creation_timestamp", "REMINDER.reminder_timestamp"
]


class Draw(Model):
    """What a recorded call got from the clock and from uuid4."""

    tool: str
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    time: _Time | None = None
    id: str | None = None


class ToolSandboxSpec(OpenableSpec):
    kind: Literal["toolsandbox"] = "toolsandbox"
    scenario: str = Field(min_length=1, max_length=255)
    replies: tuple[str, ...] = ()
    """The user's answers to the agent's messages, in order. After them the user hangs up."""
    threshold: float = Field(default=THRESHOLD, gt=0, le=1)
    """The similarity that every milestone must reach."""
    now: _Time = 1_718_020_800
    """When the scenario is built. Only draws move the clock."""
    timezone: str = Field(default="UTC", pattern=r"^[A-Za-z][\w+-]*(/[\w+-]+)*$", max_length=64)
    timestamps: dict[_Column, tuple[_Time, ...]] = Field(default_factory=dict)
    """Of the rows at the start."""
    draws: tuple[Draw, ...] = ()
    tools: tuple[str, ...] | None = None
    """Those that the recorded run allowed, to check the scenario against."""
    milestones: tuple[float, ...] | None = None
    """The similarities that the recorded run reached, to check its replay against."""

    action_kinds = frozenset({"tool_call"})
    fidelity = Fidelity({"addresses": partial(_ADDRESS.sub, ">")}, exact=True)

    @property
    def own_check(self) -> str:
        return f"ToolSandbox's milestones for {self.scenario}, each at {self.threshold} or more"

    def start_state(self) -> JsonValue:
        """No two runs have the same clock. A donor's call with another day's time only fails."""
        return [self.kind, self.scenario]

    def open(self, case: Case, options: SandboxOptions) -> Environment:
        from spanmend.environments.toolsandbox.environment import ToolSandboxEnvironment

        return ToolSandboxEnvironment(self, case, options)

    @classmethod
    def require(cls, options: SandboxOptions) -> None:
        from spanmend.environments.bridge.environment import require_bridge

        how = "In a checkout of github.com/apple/ToolSandbox, run `VENV/bin/pip install .`"
        require_bridge(options, "tool_sandbox", how)
