"""Fill a flow's settings from a config file and then from flags."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from spanmend.errors import InputError, describe_invalid
from spanmend.importers.documents import read_value
from spanmend.settings.base import PATH_FIELDS, SettingsGroup

S = TypeVar("S", bound=SettingsGroup)


def fill_settings(kind: type[S], flags: Mapping[str, Any]) -> S:
    config = flags.get("config")
    values = _read_config(Path(config)) if config else {}
    given = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in flags.items()
        if name in kind.model_fields and value not in (None, (), [])
    }
    inputs = kind.model_fields.get("inputs")
    if inputs and inputs.is_required() and "inputs" not in values | given:
        raise InputError("no input: name a case file, a log or a folder")
    try:
        return kind.model_validate(values | given)
    except ValidationError as error:
        field = next(iter(error.errors()[0]["loc"]), None)
        source = config if config and field not in given else "flags"
        raise InputError(f"{source}: {describe_invalid(error)}") from None


def _read_config(path: Path) -> dict[str, Any]:
    """Its paths are relative to the file, as a case's are."""
    if not isinstance(document := read_value(path), dict):
        raise InputError(f"{path}: a config file should be one object of settings by name")
    values = {str(name).replace("-", "_"): v for name, v in document.items() if v is not None}
    if isinstance(image := values.get("image"), str) and image and (path.parent / image).exists():
        values["image"] = str((path.parent / image).absolute())
    return {
        name: _beside(path.parent, value) if name in PATH_FIELDS else value
        for name, value in values.items()
    }


def _beside(folder: Path, value: Any) -> Any:
    if isinstance(value, list):
        return [_beside(folder, item) for item in value]
    return str(folder / value) if isinstance(value, str) and value[:1] not in ("", "~") else value
