"""Actions, and what they give back."""

import json
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    SerializerFunctionWrapHandler,
    WrapSerializer,
    field_validator,
)

from spanmend.base import Model


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("a shell cannot be given a NUL character")
    return text


ShellText = Annotated[str, AfterValidator(_without_nul)]


class _Action(Model):
    @cached_property
    def key(self) -> str:
        """Equal for equal actions only. Unlike `==`, it tells 1 from 1.0 and from true."""
        return json.dumps(self.model_dump(), sort_keys=True)


class Command(_Action):
    kind: Literal["command"] = "command"
    text: ShellText

    def __str__(self) -> str:
        return self.text


class FileEdit(_Action):
    """Replace the one occurrence of `old` with `new`, or `every` one of them; without `old`,
    write the whole file."""

    kind: Literal["edit"] = "edit"
    path: ShellText = Field(min_length=1)
    old: ShellText = ""
    new: ShellText
    every: bool = False

    def __str__(self) -> str:
        if self.old:
            return f"edit {self.path}: {'every ' * self.every}{self.old!r} -> {self.new!r}"
        return f"write {self.path}:\n{self.new}"


class LineEdit(_Action):
    """Replace `count` lines from line `first` with the lines of `new`, whose last newline is
    optional. A count of 0 inserts before that line; one that passes the file's end stops there."""

    kind: Literal["edit_lines"] = "edit_lines"
    path: ShellText = Field(min_length=1)
    first: int = Field(ge=1, lt=2**31)
    count: int = Field(ge=0, lt=2**31)
    new: ShellText

    def __str__(self) -> str:
        last = self.first + self.count - 1
        place = f"lines {self.first} to {last}" if self.count else f"before line {self.first}"
        return f"edit {self.path}, {place}:\n{self.new}"


class FileEdits(_Action):
    """Edits of one file, in order, of which all apply or none."""

    kind: Literal["edits"] = "edits"
    edits: tuple[FileEdit, ...] = Field(min_length=1)

    @field_validator("edits")
    @classmethod
    def _of_one_file(cls, edits: tuple[FileEdit, ...]) -> tuple[FileEdit, ...]:
        if len({edit.path for edit in edits}) > 1:
            raise ValueError("should all have the same path; give each file a step of its own")
        return edits

    def __str__(self) -> str:
        return "\n".join(map(str, self.edits))


class Patch(_Action):
    """In the format of the apply_patch tool, which begins `*** Begin Patch`. A hunk may also
    begin as in a unified diff, `@@ -7,2 +7,3 @@`, and is then sought from that line."""

    kind: Literal["patch"] = "patch"
    text: ShellText

    def __str__(self) -> str:
        return self.text


Speaker = Literal["assistant", "user"]


class Turn(Model):
    """Something that was said in the recorded run."""

    speaker: Speaker
    text: str
    after: int = Field(ge=0)
    """The number of steps that came before it."""


class ToolCall(_Action):
    kind: Literal["tool_call"] = "tool_call"
    name: str
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    caller: Speaker = "assistant"

    def __str__(self) -> str:
        arguments = ", ".join(
            f"{name}={json.dumps(value, ensure_ascii=False)}"
            for name, value in self.arguments.items()
        )
        return f"{'user: ' if self.caller == 'user' else ''}{self.name}({arguments})"


class Code(_Action):
    """Source for an environment that keeps an interpreter of its own."""

    kind: Literal["code"] = "code"
    source: str

    def __str__(self) -> str:
        return self.source


class Utterance(_Action):
    """Turn number `turn` of a dialogue. Whatever had been said from that turn on is taken back."""

    kind: Literal["utterance"] = "utterance"
    turn: int = Field(ge=1)
    speaker: Speaker
    text: str

    def __str__(self) -> str:
        return f"{self.speaker} says: {self.text}"


_AnyAction = Command | FileEdit | LineEdit | FileEdits | Patch | ToolCall | Code | Utterance


def _tag_plain_text(value: Any) -> Any:
    if isinstance(value, str):
        return {"kind": "command", "text": value}
    if not isinstance(value, dict | _Action):
        raise ValueError("should be a command as text, or an object with a `kind`")
    return value


def _command_as_plain_text(action: _AnyAction, handler: SerializerFunctionWrapHandler) -> Any:
    return action.text if isinstance(action, Command) else handler(action)


Action = Annotated[
    _AnyAction,
    Field(discriminator="kind"),
    BeforeValidator(_tag_plain_text, json_schema_input_type=str | _AnyAction),
    WrapSerializer(_command_as_plain_text),
]
Actions = tuple[Action, ...]


def edited_path(action: Action) -> str | None:
    """Give the file of an action that edits just one."""
    edit = action.edits[0] if isinstance(action, FileEdits) else action
    return edit.path if isinstance(edit, FileEdit | LineEdit) else None


def keys_of(actions: Actions) -> tuple[str, ...]:
    return tuple(action.key for action in actions)


class Clipped(Model):
    """The whole of an output of which only the head and the tail were kept."""

    bytes: int
    sha256: str


class Observation(Model):
    """What an action gave back just now. `exit_code` is None only after a timeout."""

    exit_code: int | None
    output: str
    clipped: Clipped | None = None
    stderr: str | None = None
    """Only if the streams were kept apart. Otherwise `output` holds both, in their order."""

    @property
    def timed_out(self) -> bool:
        return self.exit_code is None
