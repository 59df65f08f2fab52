"""The commands and their flags. Each imports what it needs only when it runs."""

import atexit
import io
import os
import sys
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from spanmend.cli import learning, serving
from spanmend.cli.flags import NoPrefect, flow_command
from spanmend.errors import SpanmendError
from spanmend.logs import show_progress_of_pulls
from spanmend.runs.settings import FixSettings, RepairSettings, ReplaySettings, RunSettings
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.studies.settings import AuditSettings, ControlledSettings

app = typer.Typer(
    help="Find, by execution, the shortest span of steps that repairs a failed agent run.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Run = Annotated[Path, Argument(help="A run folder.")]
Runs = Annotated[list[Path], Argument(help="One run folder, or several.")]
AllowNetwork = Annotated[bool, Option("--allow-network", help="Grant it to cases that ask.")]
Mounts = Annotated[
    list[Path] | None, Option(metavar="DIR", help="A host folder to show read-only.")
]
Secrets = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A variable to hand to cases that store its name."),
]


def _as_for_replay(name: str) -> Any:
    return Option(help=ReplaySettings.model_fields[name].description, show_default=False)


def _grants(
    sandbox: str, allow_network: bool, mounts: list[Path] | None, python: Path | None = None
) -> SandboxOptions:
    """A run's own grants are never reused: its folder may come from a stranger."""
    absolute = tuple(mount.absolute() for mount in mounts or [])
    granted = {"backend": str(sandbox), "allow_network": allow_network, "mounts": absolute}
    interpreter = python and python.expanduser().absolute()
    return SandboxOptions.model_validate({**granted, "python": interpreter})


class SandboxName(StrEnum):
    auto = "auto"
    bubblewrap = "bubblewrap"
    docker = "docker"


Sandbox = Annotated[SandboxName, _as_for_replay("sandbox")]


class ShowFormat(StrEnum):
    text = "text"
    case = "case"
    script = "script"


class PaperFormat(StrEnum):
    latex = "latex"
    csv = "csv"
    parquet = "parquet"


class RowFormat(StrEnum):
    table = "table"
    json = "json"


@app.command()
def demo(
    out: Annotated[str | None, Option(help="A new folder, or a run to resume.")] = None,
    jobs: Annotated[int | None, Option(help="Cases at once.")] = None,
    sandbox: Sandbox = SandboxName.auto,
    no_prefect: NoPrefect = False,
) -> None:
    """Repair the example runs that come with spanmend."""
    from spanmend.cli.running import run_demo

    raise typer.Exit(
        run_demo({"out": out, "jobs": jobs, "sandbox": str(sandbox), "no_prefect": no_prefect})
    )


@app.command("import")
def import_logs(
    logs: Annotated[list[Path], Argument(help="Logs, case files, or folders of them.")],
    task: Annotated[list[str] | None, _as_for_replay("task")] = None,
    verify: Annotated[str, _as_for_replay("verify")] = "",
    image: Annotated[str, _as_for_replay("image")] = "",
    files: Annotated[str, _as_for_replay("files")] = "",
    workdir: Annotated[str, _as_for_replay("workdir")] = "",
    allow_path: Annotated[list[Path] | None, _as_for_replay("allow_path")] = None,
) -> None:
    """Print logs as cases, in JSON Lines."""
    from spanmend.cli.importing import print_cases
    from spanmend.importers.overrides import Overrides

    overrides = Overrides(task=task or [], verify=verify, image=image, files=files, workdir=workdir)
    raise typer.Exit(print_cases(logs, allow_path or [], overrides))


for _settings, _help in (
    (ReplaySettings, "Replay recorded runs, and say where they diverge; or repeat a run folder."),
    (RepairSettings, "Find the shortest span whose replacement makes the check pass."),
    (FixSettings, "Reproduce one step, and try a model's fixes for it, or your own."),
    (RunSettings, "Let an agent work on a goal in the sandbox, and check its claim."),
):
    app.command(_settings.flow, help=_help)(flow_command(_settings))

study = typer.Typer(
    help="Run the experiments on minimal spans.", no_args_is_help=True, rich_markup_mode=None
)
app.add_typer(study, name="study")
study.command("controlled", help="Generate failures, search them, and compare repair units.")(
    flow_command(ControlledSettings)
)
study.command("audit", help="Compare repair units on a run's failures, and audit its spans.")(
    flow_command(AuditSettings)
)
learning.add_commands(app)
app.command()(serving.serve)


@app.command()
def show(
    run: Run,
    case: Annotated[str, Argument(help="A case's id, or a beginning that only one id has.")],
    format: Annotated[
        ShowFormat, Option(help="case and script export the repaired run.")
    ] = ShowFormat.text,
    shell: Annotated[
        int | None, Option(metavar="K", help="Open a shell in the sandbox just before step K.")
    ] = None,
    sandbox: Sandbox = SandboxName.auto,
    allow_network: AllowNetwork = False,
    mount: Mounts = None,
    secret: Secrets = None,
) -> None:
    """Show a case's finding, and its repair as a diff."""
    from spanmend.cli import reading

    if shell is None:
        reading.show(run, case, format)
    else:
        raise typer.Exit(
            reading.shell(run, case, shell, _grants(sandbox, allow_network, mount), secret or [])
        )


@app.command()
def verify(
    run: Annotated[Path, Argument(help="A run folder, a case's folder, or one record.")],
    public_key: Annotated[
        str | None, Option(metavar="HEX", help="The key that must have signed it.")
    ] = None,
    re_execute: Annotated[
        bool, Option("--re-execute", help="Run each repair again, and search below each exact one.")
    ] = False,
    sandbox: Sandbox = SandboxName.auto,
    allow_network: AllowNetwork = False,
    mount: Mounts = None,
    secret: Secrets = None,
    python: Annotated[Path | None, _as_for_replay("python")] = None,
) -> None:
    """Check a run's seals: integrity, signer, governance and ground truth."""
    from spanmend.cli import verifying

    options = _grants(sandbox, allow_network, mount, python)
    raise typer.Exit(verifying.verify(run, public_key, re_execute, options, secret or []))


@app.command()
def sql(
    runs: Runs,
    query: Annotated[str, Argument(help="DuckDB SQL. `SHOW TABLES` lists what there is.")],
    format: Annotated[RowFormat, Option(help="json is a list of row objects.")] = RowFormat.table,
) -> None:
    """Query the results. With several runs, each table has a column `run`."""
    from spanmend.cli import reading

    reading.sql(runs, query, format)


@app.command()
def report(
    runs: Runs,
    format: Annotated[
        list[PaperFormat] | None,
        Option(help="Write tables for a paper in place of HTML and Markdown. May be repeated."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where --format writes. Default: RUN/paper.")
    ] = None,
) -> None:
    """Rebuild each run's database and reports from its files, and compare several runs."""
    from spanmend.cli import reading

    reading.report(runs, [*map(str, format or [])], out)


def main() -> None:
    status = 1

    def leave() -> None:
        """Prefect's threads are still running, and can abort Python as it takes itself apart."""
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        os._exit(status)

    atexit.register(leave)  # before any other, so that it runs last
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    show_progress_of_pulls()
    try:
        app()
    except SystemExit as exited:
        status = int(exited.code or 0)
    except (SpanmendError, OSError) as error:
        from spanmend.cli.terminal import complain

        complain(str(error))
        status = 2
