"""A command's flags, made from the fields of its flow's settings."""

import inspect
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from spanmend.settings.base import SettingsGroup
from spanmend.settings.form import panels_of
from spanmend.text import flag

_NO_PREFECT, _AS_JSON = "Run with no Prefect server.", "Print one JSON value, for a script."
NoPrefect = Annotated[bool, typer.Option("--no-prefect", help=_NO_PREFECT)]
AsJson = Annotated[bool, typer.Option("--json", help=_AS_JSON)]

_FIRST = "Common options"
_COMMON = (
    "verify",
    "files",
    "image",
    "task",
    "tools",
    "mcp",
    "at",
    "fix_command",
    "model",
    "base_url",
    "out",
)
_SWITCHES = {
    "no_prefect": ("--no-prefect", _NO_PREFECT, _FIRST),
    "dry_run": ("--dry-run", "List what would be done, and stop.", _FIRST),
    "list_sessions": ("--list", "List your project's sessions, and stop.", _FIRST),
    "as_json": ("--json", _AS_JSON, "Options"),
}
"""The flags that are no settings, each with its help and its panel."""


def settings_command(
    kind: type[SettingsGroup], runner: Callable[[Any, Mapping[str, Any]], int], *switches: str
) -> Callable[..., None]:
    """Make a command that hands its flags to `runner`, and exits with what that returns.

    A flag that is not given is None, so that the config file or the default shows through.
    """

    def command(**flags: Any) -> None:
        raise typer.Exit(runner(kind, flags))

    flags = _flags(kind, switches)
    command.__annotations__ = {each.name: each.annotation for each in flags}
    command.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    return command


def _flags(kind: type[SettingsGroup], switches: Collection[str]) -> list[inspect.Parameter]:
    """They come in the order of `--help`: the common ones, and then each group's."""
    fields = kind.model_fields
    panel_of = {name: _FIRST for name in _COMMON if name in fields}
    for panel, names in panels_of(kind).items():
        panel_of |= {name: panel for name in names if name not in panel_of}
    hints = {name: _flag(name, fields[name], panel) for name, panel in panel_of.items()}
    config = typer.Option(help="A YAML or JSON file of settings, by name.")
    hints["config"] = Annotated[Path | None, config]
    for name in switches:
        spelt, about, panel = _SWITCHES[name]
        hints[name] = Annotated[bool, typer.Option(spelt, help=about, rich_help_panel=panel)]
    return [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if name in switches else None,
            annotation=hint,
        )
        for name, hint in hints.items()
    ]


def _flag(name: str, field: FieldInfo, panel: str) -> Any:
    kind: Any = field.annotation
    if field.is_required() or name == "inputs":
        return Annotated[kind | None, typer.Argument(help=field.description, show_default=False)]
    metavar, choices = None, ()
    if get_origin(kind) is list:
        kind, metavar = list[str], "<str>"
    if get_origin(kind) is Literal:
        kind, metavar = str, "|".join(choices := get_args(kind))
    value = ",".join(map(str, field.default)) if isinstance(field.default, list) else field.default
    default = f" Default: {'this folder' if value == '.' else value}." if value else ""
    option = typer.Option(
        flag(name),
        metavar=metavar,
        help=f"{field.description}{default}",
        autocompletion=(lambda: choices) if choices else None,
        rich_help_panel=panel,
    )
    return Annotated[kind | None, option]
