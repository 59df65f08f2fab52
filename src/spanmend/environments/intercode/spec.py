"""The `environment` of an InterCode-Bash case."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from spanmend.cases.actions import ShellText
from spanmend.cases.case import MAX_TIMEOUT, Case
from spanmend.environments.protocol import Environment, Fidelity, OpenableSpec
from spanmend.environments.shell.normalisers import NORMALISERS
from spanmend.environments.shell.spec import Image, ShellSpec
from spanmend.sandboxes.protocol import SandboxOptions

# bash 5.2 counts this error's lines otherwise than 5.1 did, and drops the second message.
_OPEN_QUOTE = re.compile(
    r"line \d+: (unexpected EOF while looking .*)(?:\n.*syntax error: unexpected end of file)?"
)
_NORMALISERS: dict[str, Callable[[str], str]] = {
    "open_quote": partial(_OPEN_QUOTE.sub, r"\1"),
    **NORMALISERS,
    "line_order": lambda text: "\n".join(sorted(text.split("\n"))),
}


class InterCodeSpec(OpenableSpec):
    kind: Literal["intercode"] = "intercode"
    image: Image | None = None
    files: Path | None = None
    """Extracted at /."""
    setup: tuple[ShellText, ...] = ()
    gold: ShellText | None = None
    """The command whose output and changes the verdict asks for. None: there is no verdict."""
    timeout: float = Field(default=10, gt=0, le=MAX_TIMEOUT)

    action_kinds = frozenset({"command"})
    # The verdict reads an output, so equal exit codes do not show that the failure came back.
    fidelity = Fidelity(_NORMALISERS, strict=True)

    @property
    def own_check(self) -> str:
        return f"InterCode's reward, against the gold command: {self.gold}" if self.gold else ""

    def as_shell(self) -> ShellSpec:
        return ShellSpec(
            image=self.image,
            files=self.files,
            setup=self.setup,
            workdir="/",
            env={"LANG": "C"},  # InterCode's image sets no locale, which shows in quotes and sorts
            timeout=self.timeout,
        )

    def start_state(self) -> JsonValue:
        return self.as_shell().start_state()

    def open(self, case: Case, options: SandboxOptions) -> Environment:
        from spanmend.environments.intercode.environment import InterCodeEnvironment

        return InterCodeEnvironment(case, self, options)

    @classmethod
    def require(cls, options: SandboxOptions) -> None:
        ShellSpec.require(options)
