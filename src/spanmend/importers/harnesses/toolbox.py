"""What the tools of coding agents have in common."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from shlex import quote
from typing import Any, Literal

from pydantic import ValidationError

from spanmend.cases.actions import Command
from spanmend.cases.case import MAX_TIMEOUT
from spanmend.environments.shell.spec import ShellSpec
from spanmend.importers.harnesses.session import Copy
from spanmend.importers.recording import Recording, whole_text

# In lower case, without underscores: harnesses spell the same tool in several ways.
_HARMLESS = re.compile(
    r"(?:read|view|list)(?:file|manyfiles|image|dir|directory|agents|mcpresource\w*)?|ls|lsp|glob"
    r"|grep(?:files|search)?|searchfilecontent|notebookread|(?:google)?web(?:search|fetch)(?:call)?"
    r"|todo(?:read|write|list)|writetodos|update(?:plan|topic)|task(?:create|update|list|get|tracker)"
    r"|(?:bash|task|agent)output(?:tool)?|(?:enter|exit)planmode|askuser(?:question)?|skill"
    r"|requestuserinput|toolsearch(?:call)?|wait(?:agent)?|(?:get|create|update)goal|think|finish"
    r"|submit|marktaskcomplete|structuredoutput"
)


@dataclass(frozen=True)
class LoggedCall:
    tool: str
    arguments: dict[str, Any]
    folder: str | None = None
    """Where the log says that the agent was."""
    delegated: bool = False
    """A sub-agent made it."""
    said: str | None = None
    """The agent's words before it, from `Speech.take`."""
    prompt: str | None = None
    """The user's latest one."""
    time: float | None = None
    """When it ended, in seconds since 1970."""

    def text(self, *names: str) -> str | None:
        """The first of these arguments that is text."""
        return next((v for name in names if isinstance(v := self.arguments.get(name), str)), None)


@dataclass(frozen=True)
class LoggedResult:
    text: str | None
    """None if the call is known to have run, and no more."""
    is_error: bool = False
    details: dict[str, Any] = field(default_factory=dict)


Pairs = Iterable[tuple[LoggedCall, LoggedResult | None]]


@dataclass
class ToolRecording(Recording):
    """Also learns from the calls what shell they need."""

    workdir: str | None = None
    login: bool = False
    longest_limit: float = 0
    copies: list[Copy] = field(default_factory=list)
    _served: str | None = None

    def take_up(self, call: LoggedCall) -> None:
        """Note what describes a call, for the step that it may become."""
        self.said_instead(call.said)
        self._served = (self.steps and self.steps[-1].prompt) or self._served
        prompt = whole_text(call.prompt or "")
        self._labels = {
            "tool": whole_text(call.tool),
            "time": datetime.fromtimestamp(call.time, UTC) if call.time else None,
            "prompt": prompt if prompt and prompt != self._served else None,
        }

    def saw(self, path: str | None, text: str | None, *, exact: bool = True) -> None:
        """Note a whole file as the log shows it before the next step. None is for no file."""
        if path:
            self.copies.append(Copy(len(self.steps), whole_text(path), text, exact))

    def command(
        self,
        text: str,
        exit_code: int | None = None,
        output: str | None = None,
        *,
        folder: str | None = None,
        limit: float = 0,
        timed_out: bool = False,
        background: bool = False,
    ) -> None:
        """`limit` is the seconds that the harness allowed it."""
        if (folder := self.relative(folder)) and not text.startswith("cd /"):
            text = f"cd {quote(folder)} || exit\n{text}"
        if background:
            self.warnings.append("commands ran in the background, and a replay does not await them")
            self.ran(Command(text=f"(\n{text}\n) >/dev/null 2>&1 &"))
            return
        self.longest_limit = max(self.longest_limit, limit)
        if timed_out:
            exit_code = output = None
        self.ran(Command(text=text), exit_code, output, timed_out=timed_out)

    def relative(self, folder: str | None) -> str | None:
        """None for the workdir. What lies in it is named from there, to follow `--workdir`."""
        if not folder or (folder := posixpath.normpath(folder)) in (".", self.workdir):
            return None
        return folder.removeprefix(f"{self.workdir}/") if self.workdir else folder

    def start_in(self, folder: Any) -> None:
        """The first folder told is the workdir."""
        if not self.workdir and isinstance(folder, str) and folder.startswith("/"):
            self.workdir = posixpath.normpath(folder)

    def other_tool(self, tool: str) -> None:
        self.leave_out(tool, "changes nothing" if is_harmless(tool) else "cannot be replayed")

    @contextmanager
    def or_left_out(self, tool: str) -> Iterator[None]:
        """A call whose arguments make no action costs only itself."""
        try:
            yield
        except ValidationError:
            self.leave_out(tool, "cannot be replayed")

    def environment(self, shell: Literal["fresh", "persistent"] = "fresh") -> ShellSpec:
        # A tight limit matters only if a step met it. Otherwise it would fail a slower machine.
        tight = self.longest_limit and any(step.timed_out for step in self.steps)
        timeout = min(self.longest_limit if tight else max(self.longest_limit, 60), MAX_TIMEOUT)
        return ShellSpec(workdir=self.workdir, shell=shell, login=self.login, timeout=timeout)


def is_harmless(tool: str) -> bool:
    return bool(_HARMLESS.fullmatch(tool.lower().replace("_", "")))


def text_of(content: Any) -> str:
    """Of a message, which is text, a part, or a list of parts."""
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str))


def fields_of(value: Any) -> dict[str, Any]:
    """Of an object, or of one written as JSON. Anything else has none."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with suppress(ValueError):
            value = json.loads(value, strict=False)
    return value if isinstance(value, dict) else {}


def positive(value: Any) -> float:
    """A number that a model gave, maybe as text; 0 for anything else."""
    with suppress(TypeError, ValueError, OverflowError):
        return max(0.0, float(value))
    return 0
