"""A command's flags, made from the fields of its flow's settings."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from spanmend.runs.settings import OutputSettings, Settings
from spanmend.text import flag

NoPrefect = Annotated[bool, typer.Option("--no-prefect", help="Run with no Prefect server.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value, for a script.")]
_Config = Annotated[Path | None, typer.Option(help="A YAML or JSON file of settings, by name.")]
_DryRun = Annotated[bool, typer.Option("--dry-run", help="List what would be done, and stop.")]


def flow_command(kind: type[OutputSettings]) -> Callable[..., None]:
    """A flag that is not given is None, so that the config file or the default shows through."""

    def command(**flags: Any) -> None:
        from spanmend.cli.running import run_flow, run_study

        raise typer.Exit(
            run_flow(kind, flags) if issubclass(kind, Settings) else run_study(kind, flags)
        )

    # The command's own flags first, and those that every command has last.
    bases = [base.model_fields for base in kind.__mro__ if issubclass(base, OutputSettings)]
    fields = sorted(kind.model_fields.items(), key=lambda field: sum(field[0] in b for b in bases))
    flags = [(name, _flag(name, field), None) for name, field in fields]
    others = [
        ("config", _Config, None),
        *([("dry_run", _DryRun, False)] if issubclass(kind, Settings) else []),
        ("no_prefect", NoPrefect, False),
        ("as_json", AsJson, False),
    ]
    command.__annotations__ = {name: annotation for name, annotation, _ in (*flags, *others)}
    command.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint
            )
            for name, hint, default in (*flags, *others)
        ]
    )
    return command


def _flag(name: str, field: FieldInfo) -> Any:
    kind: Any = field.annotation
    if field.is_required():
        return Annotated[kind | None, typer.Argument(help=field.description, show_default=False)]
    metavar, choices = None, ()
    if get_origin(kind) is list:
        kind, metavar = list[str], "<str>"
    if get_origin(kind) is Literal:
        kind, metavar = str, "|".join(choices := get_args(kind))
    default = f" Default: {field.default}." if field.default else ""
    offer = (lambda: choices) if choices else None
    about = f"{field.description}{default}"
    return Annotated[
        kind | None, typer.Option(flag(name), metavar=metavar, help=about, autocompletion=offer)
    ]
