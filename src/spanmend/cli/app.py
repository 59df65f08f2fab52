"""The program. A command is loaded only when it is named, so that `--help` is quick."""

import atexit
import io
import os
import sys
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import typer
from typer.core import TyperGroup

from spanmend.cli.panels import PanelCommand
from spanmend.collector import collect_rarely
from spanmend.errors import SpanmendError
from spanmend.logs import show_log

COMMANDS = {
    "demo": ("commands:demo", "Explain and repair the example runs that come with spanmend."),
    "import": ("commands:import_logs", "Print logs as cases, in JSON Lines."),
    "replay": ("commands:replay", "Replay recorded runs, or repeat a run folder."),
    "explain": ("commands:explain", "Find which step and which lines made each run fail."),
    "repair": ("commands:repair", "Find the shortest span that repairs each failed run."),
    "fix": ("commands:fix", "Reproduce one step, and try fixes for it."),
    "run": ("commands:run", "Let an agent work on a goal, and check its claim."),
    "show": ("commands:show", "Show a case's explanation, and its repair as a diff."),
    "verify": ("commands:verify", "Check a run's seals, and re-execute its findings."),
    "sql": ("commands:sql", "Query the results of one run or several."),
    "report": ("commands:report", "Rebuild reports, compare models, gate a run, or write tables."),
    "study": ("commands:study", "Run the experiments on minimal spans."),
    "dataset": ("learning:dataset", "Write training data, or a benchmark for judges."),
    "train": ("learning:train", "Train a LoRA adapter on one set of a dataset."),
    "evaluate": ("learning:evaluate", "Execute models' repairs of held-out failures."),
    "learn": ("learning:learn", "Run dataset, train and evaluate as one flow."),
    "serve": ("serving:serve", "Serve every flow to Prefect's UI, with two schedules."),
    "doctor": ("doctor:doctor", "Say what works on this machine, and what mends the rest."),
}
_PLAIN: dict[str, Any] = {"rich_markup_mode": None, "pretty_exceptions_enable": False}


class _LoadingGroup(TyperGroup):
    """It lists stand-ins, which have only a name and a summary."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.commands[args[0]] = load_command(args[0])
        return super().resolve_command(ctx, args)


def load_command(name: str) -> Any:
    place, summary = COMMANDS[name]
    holder = typer.Typer(**_PLAIN)
    if isinstance(command := resolve_name(f"spanmend.cli.{place}"), typer.Typer):
        holder.add_typer(command, name=name, help=summary)
    else:
        holder.command(name, cls=PanelCommand, help=summary)(command)
    return typer.main.get_group(holder).commands[name]


def _program() -> typer.Typer:
    program = typer.Typer(
        cls=_LoadingGroup,
        help="Find, by execution, which step and which lines made an agent's run fail.",
        no_args_is_help=True,
        **_PLAIN,
    )
    for name, (_, summary) in COMMANDS.items():
        program.command(name, help=summary)(lambda: None)
    return program


def main() -> None:
    collect_rarely()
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
    show_log()
    status = run(sys.argv[1:])


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        _program()(arguments, prog_name="spanmend")
    except SystemExit as exited:
        return int(exited.code or 0)
    except (SpanmendError, OSError) as error:
        from spanmend.cli.terminal import complain

        names_a_file = isinstance(error, OSError) and error.filename and error.strerror
        complain(f"{error.filename}: {error.strerror}" if names_a_file else str(error))  # type: ignore[union-attr]
    return 2
