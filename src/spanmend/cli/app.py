"""The commands and their flags. Each imports what it needs only when it runs."""

import io
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

app = typer.Typer(
    help="Find, by execution, the shortest span of steps that repairs a failed agent run.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# A flag that is not given is None, so that the config file or the settings' default shows through.
Inputs = Annotated[
    list[str] | None,
    Argument(metavar="INPUT...", help="Case files, tau2 results files, or folders of them."),
]
Config = Annotated[
    Path | None, Option(help="A YAML or JSON file of settings, named as the flags are.")
]
Out = Annotated[
    str | None, Option(metavar="RUN", help="A new or empty folder. Default: a new one under runs/.")
]
Jobs = Annotated[int | None, Option(help="Cases at once. Default: one a core, up to 8.")]
Strict = Annotated[bool | None, Option("--strict", help="Compare outputs as well as exit codes.")]
MaxDivergence = Annotated[
    float | None, Option(help="The share of compared steps that may diverge. Default: 0.1.")
]
Sandbox = Annotated[str | None, Option(help="auto or bubblewrap.")]
AllowNetwork = Annotated[
    bool | None, Option("--allow-network", help="Grant the network to cases that ask for it.")
]
Mount = Annotated[
    list[str] | None, Option(metavar="DIR", help="A host folder to show read-only in the sandbox.")
]
AllowPath = Annotated[
    list[str] | None, Option(metavar="DIR", help="A folder that a case's paths may lead into.")
]
Block = Annotated[str | None, Option(metavar="NAME", help="The name of a saved Prefect block.")]
NoPrefect = Annotated[bool, Option("--no-prefect", help="Run with no Prefect server.")]
Run = Annotated[Path, Argument(help="A run folder.")]


class ShowFormat(StrEnum):
    text = "text"
    case = "case"
    script = "script"


class RowFormat(StrEnum):
    table = "table"
    json = "json"


@app.command()
def demo(
    context: Context, out: Out = None, jobs: Jobs = None, no_prefect: NoPrefect = False
) -> None:
    """Repair the example runs that come with spanmend."""
    from spanmend.cli.running import run_demo

    raise typer.Exit(run_demo(context.params))


@app.command()
def replay(
    context: Context,
    inputs: Inputs = None,
    config: Config = None,
    out: Out = None,
    jobs: Jobs = None,
    strict: Strict = None,
    max_divergence: MaxDivergence = None,
    sandbox: Sandbox = None,
    allow_network: AllowNetwork = None,
    mount: Mount = None,
    allow_path: AllowPath = None,
    sandbox_block: Block = None,
    run_store_block: Block = None,
    no_snapshots: Annotated[bool, Option("--no-snapshots", help="A replay takes none.")] = False,
    no_prefect: NoPrefect = False,
) -> None:
    """Replay recorded runs, and say where they diverge."""
    from spanmend.cli.running import run_flow
    from spanmend.runs.settings import ReplaySettings

    raise typer.Exit(run_flow(ReplaySettings, context.params))


@app.command()
def repair(
    context: Context,
    inputs: Inputs = None,
    config: Config = None,
    out: Out = None,
    proposer: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Any of delete,reference,donor. Default: delete,reference."),
    ] = None,
    min_span_length: Annotated[int | None, Option(help="Default: 0, an insertion.")] = None,
    max_span_length: Annotated[int | None, Option(help="Default: 4.")] = None,
    max_replacement_length: Annotated[
        int | None, Option(help="The longest slice of a donor. Default: 5.")
    ] = None,
    suffix: Annotated[
        str | None,
        Option(help="keep (default): later steps run again. strict: and must give back the same."),
    ] = None,
    max_attempts: Annotated[int | None, Option(help="A cap on each case's attempts.")] = None,
    no_snapshots: Annotated[
        bool | None, Option("--no-snapshots", help="Replay every attempt from the start.")
    ] = None,
    jobs: Jobs = None,
    strict: Strict = None,
    max_divergence: MaxDivergence = None,
    sandbox: Sandbox = None,
    allow_network: AllowNetwork = None,
    mount: Mount = None,
    allow_path: AllowPath = None,
    sandbox_block: Block = None,
    run_store_block: Block = None,
    no_prefect: NoPrefect = False,
) -> None:
    """Find the shortest span whose replacement makes the check pass."""
    from spanmend.cli.running import run_flow
    from spanmend.runs.settings import RepairSettings

    raise typer.Exit(run_flow(RepairSettings, context.params))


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
    allow_network: AllowNetwork = None,
    mount: Mount = None,
) -> None:
    """Show a case's finding, and its repair as a diff."""
    from spanmend.cli import reading

    if shell is None:
        reading.show(run, case, format)
    else:
        raise typer.Exit(reading.shell(run, case, shell, bool(allow_network), mount or []))


@app.command()
def sql(
    run: Run,
    query: Annotated[str, Argument(help="DuckDB SQL. `SHOW TABLES` lists what there is.")],
    format: Annotated[RowFormat, Option(help="json is a list of row objects.")] = RowFormat.table,
) -> None:
    """Query a run's results."""
    from spanmend.cli import reading

    reading.sql(run, query, format)


@app.command()
def report(run: Run) -> None:
    """Rebuild a run's database and reports from its files."""
    from spanmend.cli import reading

    reading.report(run)


def main() -> None:
    from spanmend.errors import SpanmendError

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (SpanmendError, OSError) as error:
        from spanmend.cli.terminal import complain

        complain(str(error))
        sys.exit(2)
