"""The `environment` of a shell case."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, PlainSerializer, PlainValidator, StringConstraints

from spanmend.cases.actions import ShellText
from spanmend.cases.case import MAX_TIMEOUT, Case
from spanmend.environments.protocol import Environment, Fidelity, OpenableSpec
from spanmend.environments.shell.normalisers import NORMALISERS
from spanmend.sandboxes.protocol import SandboxOptions

_VariableName = Annotated[str, StringConstraints(pattern=r"^[^=\x00-][^=\x00]*$")]
_NOT_OF_THE_START = ("timeout", "missing_image")
_IS_A_PATH = re.compile(r"^[./~]|/$|\.(?:tar|tgz|tar\.\w+)$")


def is_an_images_folder(folder: Path) -> bool:
    """Tell a root file system or a Dockerfile's folder from one that is only named alike."""
    return (folder / "usr").is_dir() or (folder / "Dockerfile").is_file()


def name_or_path(value: Any) -> str | Path:
    if isinstance(value, Path):
        return value
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise ValueError("should be a Docker image's name, or the path of a folder or tar file")
    return Path(value) if _IS_A_PATH.search(value) else value


Image = Annotated[
    str | Path,
    PlainValidator(name_or_path, json_schema_input_type=str),
    PlainSerializer(str, when_used="json"),
]
"""A Docker image's name, or `host`; a `docker save` archive; or, as a folder or tar file, a root
file system or a Dockerfile with the files that it copies."""


class ShellSpec(OpenableSpec):
    kind: Literal["shell"] = "shell"
    image: Image | None = None
    missing_image: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """What the log says of an image that it gives no way to get. The case then needs `image`."""
    files: Path | None = None
    setup: tuple[ShellText, ...] = ()
    workdir: Annotated[ShellText, Field(pattern="^/")] | None = None
    """None: the image's, or else /app."""
    shell: Literal["fresh", "persistent", "script"] = "fresh"
    """A script's shell is persistent, but once it has exited no later step runs."""
    login: bool = False
    """Steps run in `bash -l`, which reads the profile files."""
    env: dict[_VariableName, ShellText] = Field(default_factory=dict)
    timeout: float = Field(default=60, gt=0, le=MAX_TIMEOUT)
    network: bool = False
    project: str | None = Field(default=None, exclude_if=lambda folder: folder is None)
    """The user's repository in which it ran. It asks for that one's history, and for the next."""
    tools: tuple[ShellText, ...] = Field(default=(), exclude_if=lambda paths: not paths)
    """Host paths, such as a virtual environment, which only the operator can grant."""

    action_kinds = frozenset({"command", "edit", "edit_lines", "edits", "patch"})
    takes_check = True
    fidelity = Fidelity(NORMALISERS)

    def start_state(self) -> JsonValue:
        fields = super().start_state()
        assert isinstance(fields, dict)
        return {name: value for name, value in fields.items() if name not in _NOT_OF_THE_START}

    # The sandbox is imported late, so that reading cases works where it does not (Windows).
    def open(self, case: Case, options: SandboxOptions) -> Environment:
        from spanmend.environments.shell.environment import ShellEnvironment

        return ShellEnvironment(case, self, options)

    @classmethod
    def require(cls, options: SandboxOptions) -> None:
        from spanmend.sandboxes.choose import require_sandbox

        require_sandbox(options)
