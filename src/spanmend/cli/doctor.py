"""`spanmend doctor`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from spanmend.cli import health, terminal
from spanmend.cli.commands import as_for_replay
from spanmend.cli.config import fill_settings
from spanmend.cli.flags import AsJson
from spanmend.settings.flows import Settings

_READY = "\nspanmend is ready. The absent parts are optional."
_BROKEN = "\nMend the parts that are broken. The absent ones are optional."


def doctor(
    model: Annotated[str, Option(help="Send this model one short request.")] = "",
    base_url: Annotated[str, as_for_replay("base_url")] = "",
    api_key_env: Annotated[str, as_for_replay("api_key_env")] = "",
    python: Annotated[Path | None, as_for_replay("python")] = None,
    as_json: AsJson = False,
) -> None:
    flags = {"model": model, "base_url": base_url, "api_key_env": api_key_env}
    settings = fill_settings(_Examined, {**flags, "python": str(python or "")})
    found = [
        *health.check_sandboxes(),
        health.check_skopeo(),
        health.check_key(settings),
        *health.check_extras(settings),
        health.check_server(),
        health.check_endpoint(settings),
    ]
    is_broken = any(each.state == "broken" for each in found)
    if as_json:
        terminal.print_json([each.model_dump() for each in found])
    else:
        terminal.print_table(("part", "state", "detail"), ([*dict(e).values()] for e in found))
        terminal.say(_BROKEN if is_broken else _READY)
    raise typer.Exit(is_broken)


class _Examined(Settings):
    flow = "repair"
