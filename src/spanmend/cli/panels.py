"""`--help` with a command's flags under headings, as plain text."""

from typing import Any

from typer.core import TyperCommand


class PanelCommand(TyperCommand):
    """Typer draws panels only with rich, which takes help for markup and fills the screen with
    boxes. This keeps Typer's plain lists, and makes one for each `rich_help_panel`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[tuple[str, str]]] = {"Arguments": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                is_argument = parameter.param_type_name == "argument"
                heading = getattr(parameter, "rich_help_panel", None) or "Options"
                panels.setdefault("Arguments" if is_argument else heading, []).append(record)
        for heading, records in panels.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)
