"""The `serve` command."""

import os
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from typer import Option

from spanmend.errors import InputError

if TYPE_CHECKING:
    from spanmend.flows.server import Address
    from spanmend.settings.flows import RecordingSettings

S = TypeVar("S", bound="RecordingSettings")

INBOX_CRON, CORPUS_CRON = "0 2 * * *", "0 6 * * *"


def serve(
    port: Annotated[
        int, Option(min=0, max=65535, help="The server's port, on loopback. 0: any free one.")
    ] = 4200,
    folder: Annotated[
        Path, Option(metavar="DIR", help="Where runs are kept, and relative paths in forms begin.")
    ] = Path("~/spanmend"),
    inbox: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where new logs arrive. Default: inbox in --folder."),
    ] = None,
    inbox_flow: Annotated[
        Literal["explain", "repair"], Option(help="What the inbox's schedule does with new logs.")
    ] = "repair",
    inbox_cron: Annotated[
        str, Option(metavar="CRON", help="When the inbox is worked on. '' for never.")
    ] = INBOX_CRON,
    inbox_config: Annotated[
        Path | None,
        Option(metavar="FILE", help="The inbox's settings, as for its command's --config."),
    ] = None,
    corpus: Annotated[
        Path | None, Option(metavar="DIR", help="Cases to replay. Default: corpus in --folder.")
    ] = None,
    corpus_cron: Annotated[
        str, Option(metavar="CRON", help="When the corpus is replayed. '' for never.")
    ] = CORPUS_CRON,
    corpus_config: Annotated[
        Path | None, Option(metavar="FILE", help="The corpus's settings, as for `replay --config`.")
    ] = None,
    timezone: Annotated[
        str, Option(metavar="ZONE", help="The time zone of both schedules, such as Europe/Paris.")
    ] = "UTC",
) -> None:
    from spanmend.cli import terminal
    from spanmend.schedules.settings import (
        CorpusSettings,
        ExplainInboxSettings,
        RepairInboxSettings,
    )

    folder = folder.expanduser().absolute()
    kind = ExplainInboxSettings if inbox_flow == "explain" else RepairInboxSettings
    of_inbox = _settings(kind, inbox, inbox_config, folder, "inbox")
    of_corpus = _settings(CorpusSettings, corpus, corpus_config, folder, "corpus")
    # Read when Prefect is imported. Each run's log is in the UI.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    from spanmend.flows.server import lasting_server
    from spanmend.flows.serving import Timetable, deployments, serve_flows

    nightly = Timetable(of_inbox, inbox_cron, timezone)
    daily = Timetable(of_corpus, corpus_cron, timezone)
    served = list(deployments(nightly, daily))
    with lasting_server(port) as address:
        _enter(folder, [*of_inbox.inputs, *of_corpus.inputs])
        lines = [
            *_how_to_reach(address),
            f"Folder:  {folder}",
            f"Inbox:   {_when(folder, of_inbox, inbox_cron, timezone)}, to {inbox_flow}",
            f"Corpus:  {_when(folder, of_corpus, corpus_cron, timezone)}",
            f"Serving {len(served)} flows. Ctrl-C stops.",
        ]
        serve_flows(served, lambda: terminal.say("\n".join(lines)), terminal.say)
    terminal.say("Stopped. The schedules are paused until the next `spanmend serve`.")


def _settings(kind: type[S], given: Path | None, config: Path | None, folder: Path, name: str) -> S:
    """The flag's folder, or else the config file's inputs, or else the folder called `name`."""
    from spanmend.cli.config import fill_settings
    from spanmend.importers.documents import read_value
    from spanmend.schedules.series import require_present

    config = config and config.expanduser().absolute()
    if given:
        settings = fill_settings(
            kind, {"config": config, "inputs": [str(given.expanduser().absolute())]}
        )
    elif config and isinstance(values := read_value(config), dict) and values.get("inputs"):
        settings = fill_settings(kind, {"config": config})
    else:
        return fill_settings(kind, {"config": config, "inputs": [name]})
    require_present([path for path in settings.inputs if Path(path) != folder / name])
    return settings


def _enter(folder: Path, inputs: list[str]) -> None:
    try:
        for path in (folder, *(folder / each for each in inputs)):
            if not path.exists():
                path.mkdir(parents=True)
        os.chdir(folder)
    except OSError as error:
        raise InputError(f"--folder: cannot use {error.filename}: {error.strerror}") from None


def _how_to_reach(address: "Address") -> list[str]:
    lines = [f"UI:      {address.ui}"]
    if address.is_ours:
        if file := address.auth_file:
            source, value = f"the line in {file}", f"$(cat {quote(str(file))})"
        else:
            source = value = "$PREFECT_SERVER_API_AUTH_STRING"
        lines += [
            f"Log in:  with {source}",
            f'CLI:     export PREFECT_API_URL={address.api} PREFECT_API_AUTH_STRING="{value}"',
        ]
    return lines


def _when(folder: Path, settings: "RecordingSettings", cron: str, timezone: str) -> str:
    places = ", ".join(str(folder / each) for each in settings.inputs)
    return f"{places}, " + (f"at `{cron}` {timezone}" if cron else "with no schedule")
