"""What every group of settings has in common."""

import re
from collections.abc import Mapping
from os.path import expanduser
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, JsonValue, ValidationInfo, field_validator

from spanmend.base import Model
from spanmend.settings.form import as_form
from spanmend.text import without_home

PATH_FIELDS = (
    "inputs",
    "out",
    "mount",
    "project",
    "allow_path",
    "prompts",
    "key",
    "files",
    "task",
    "tools",
    "questions",
    "state_from",
    "python",
    "adapter",
    "runs",
    "dataset",
    "secret_files",
)
_LIST_FIELDS = (
    "inputs",
    "task",
    "mount",
    "allow_path",
    "secret",
    "secret_files",
    "protect",
    "unprotect",
)
_FREE_TEXT = ("verify", "goal", "fix_command", "mcp")
_NO_BEARING_ON_RESULTS = {
    *("inputs", "out", "jobs", "allow_path", "sandbox_block", "run_store_block", "model_block"),
    *("key", "key_block", "files", "image", "task", "python", "adapter", "secret_files"),
    *("base_url", "questions", "state_from", "case", "fork", "run", "max_snapshot_disk", "dask"),
    *("project", "start", "last", "tools", "judge", "mcp"),
    *("api_key_env", "prompts", "max_concurrent_requests", "request_timeout", "request_retries"),
}

IN_A_PRIVATE_KEY = "PRIVATE KEY|MC4CAQAwBQYDK2Vw"
"""Its heading, or how every Ed25519 key begins in base64."""
REMOVED = "[secret removed]"
"""What Prefect keeps of a secret in a setting."""


class SettingsGroup(Model):
    panel: ClassVar[str] = "Options"
    """The heading under which `--help` lists the fields that this very class declares."""

    # A key typed in place of its variable's name must not be echoed.
    model_config = ConfigDict(hide_input_in_errors=True, json_schema_extra=as_form)

    @field_validator(*_LIST_FIELDS, mode="before", check_fields=False)
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("*", mode="before")
    @classmethod
    def _without_line_ends(cls, value: Any, info: ValidationInfo) -> Any:
        """Enter in a form's box, and a block of YAML, leave a line end after what was typed."""
        return value if info.field_name in _FREE_TEXT else as_typed(value)

    @field_validator(*PATH_FIELDS, check_fields=False)
    @classmethod
    def _with_home(cls, value: str | list[str]) -> str | list[str]:
        return expanduser(value) if isinstance(value, str) else [*map(expanduser, value)]  # noqa: PTH111

    @field_validator("*")
    @classmethod
    def _is_whole(cls, value: Any) -> Any:
        if REMOVED in str(value):
            raise ValueError(
                f"Prefect did not keep its secret; type it again in place of {REMOVED}"
            )
        return value

    @classmethod
    def of_a_run(cls, stored: Mapping[str, object]) -> Self:
        """Read this group from the settings in a run's definition, which may be a study's."""
        return cls.model_validate({n: stored[n] for n in stored.keys() & cls.defining_fields()})

    @property
    def given(self) -> set[str]:
        """The settings that the user chose. A form sends every default along, so if all of those
        are set, only the values that differ from them count."""
        fields = type(self).model_fields
        is_a_form = all(n in self.model_fields_set for n, f in fields.items() if f.default)
        chosen = set() if is_a_form else self.model_fields_set
        return {
            name
            for name, value in self
            if value != fields[name].default or (name in chosen and value not in (None, "", []))
        }

    @classmethod
    def defining_fields(cls) -> set[str]:
        return cls.model_fields.keys() - _NO_BEARING_ON_RESULTS

    def defining(self) -> dict[str, JsonValue]:
        return self.model_dump(mode="json", include=self.defining_fields())


def as_typed(value: Any) -> Any:
    """Take line ends off both ends of a text, or of each in a list, with the spaces beside them."""
    if isinstance(value, list):
        return [*map(as_typed, value)]
    return re.sub(r"\A\s*[\r\n]\s*|\s*[\r\n]\s*\Z", "", value) if isinstance(value, str) else value


def with_no_home(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Put `~` for the home folder, for run.json. A repeated run expands it again."""
    named = {n: without_home(stored[n]) for n in ("verify", "workdir", "goal") if n in stored}
    mounts = {"mount": [*map(without_home, stored["mount"])]} if "mount" in stored else {}
    return {**stored, **named, **mounts}


def is_a_private_key(text: str) -> bool:
    return bool(re.search(IN_A_PRIVATE_KEY, text))
