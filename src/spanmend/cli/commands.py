"""The commands and their flags. Each imports what it needs only when it runs."""

from collections.abc import Collection, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from spanmend.cli.flags import AsJson, NoPrefect, settings_command
from spanmend.cli.panels import PanelCommand
from spanmend.errors import InputError
from spanmend.settings.common import SandboxSettings
from spanmend.settings.flows import (
    ExplainSettings,
    FixSettings,
    RepairSettings,
    ReplaySettings,
    RunSettings,
)
from spanmend.studies.settings import AuditSettings, ControlledSettings
from spanmend.text import flag

Run = Annotated[Path, Argument(help="A run folder.")]
Runs = Annotated[list[Path], Argument(help="One run folder, or several.")]


def as_for_replay(name: str, *spelt: str, metavar: str | None = None) -> Any:
    """Make an option with the help that `replay` gives it."""
    about = ReplaySettings.model_fields[name].description
    return Option(*spelt, help=about, metavar=metavar, show_default=False)


AllowNetwork = Annotated[bool, as_for_replay("allow_network", "--allow-network")]
Mounts = Annotated[list[str] | None, as_for_replay("mount", metavar="PATH")]
ProjectFolder = Annotated[str | None, as_for_replay("project", metavar="DIR")]
Secrets = Annotated[list[str] | None, as_for_replay("secret", metavar="NAME")]
SecretFiles = Annotated[list[str] | None, as_for_replay("secret_files", metavar="DIR")]


def _grants(sandbox: str, **flags: Any) -> SandboxSettings:
    """A run's own grants are never reused: its folder may come from a stranger."""
    from spanmend.cli.config import fill_settings

    return fill_settings(SandboxSettings, {**flags, "sandbox": str(sandbox)})


def _refuse(grants: SandboxSettings, honoured: Collection[str], needs: str) -> None:
    changed = grants.model_dump(exclude_defaults=True)
    if unused := [name for name in changed if name not in honoured]:
        raise InputError(f"{flag(unused[0])} would have no effect: it needs {needs}")


class SandboxName(StrEnum):
    auto = "auto"
    bubblewrap = "bubblewrap"
    docker = "docker"


Sandbox = Annotated[SandboxName, as_for_replay("sandbox")]


class ShowFormat(StrEnum):
    text = "text"
    case = "case"
    script = "script"
    patch = "patch"


class ReportFormat(StrEnum):
    latex = "latex"
    csv = "csv"
    parquet = "parquet"
    summary = "summary"


class FailOn(StrEnum):
    new = "new"


class RowFormat(StrEnum):
    table = "table"
    json = "json"


def demo(
    out: Annotated[str | None, as_for_replay("out")] = None,
    jobs: Annotated[int | None, as_for_replay("jobs")] = None,
    sandbox: Sandbox = SandboxName.auto,
    no_prefect: NoPrefect = False,
) -> None:
    from spanmend.cli.running import run_demo

    raise typer.Exit(
        run_demo({"out": out, "jobs": jobs, "sandbox": str(sandbox), "no_prefect": no_prefect})
    )


def import_logs(
    logs: Annotated[list[Path], Argument(help="Logs, case files, or folders of them.")],
    task: Annotated[list[str] | None, as_for_replay("task")] = None,
    verify: Annotated[str, as_for_replay("verify")] = "",
    junit: Annotated[str, as_for_replay("junit")] = "",
    unprotect: Annotated[list[str] | None, as_for_replay("unprotect")] = None,
    image: Annotated[str, as_for_replay("image")] = "",
    files: Annotated[str, as_for_replay("files")] = "",
    workdir: Annotated[str, as_for_replay("workdir")] = "",
    allow_path: Annotated[list[Path] | None, as_for_replay("allow_path")] = None,
) -> None:
    from spanmend.cli.importing import print_cases
    from spanmend.importers.overrides import Overrides

    overrides = Overrides(
        task=task or [],
        verify=verify,
        junit=junit,
        unprotect=unprotect or [],
        image=image,
        files=files,
        workdir=workdir,
    )
    raise typer.Exit(print_cases(logs, allow_path or [], overrides))


def _run_flow(kind: Any, flags: Mapping[str, Any]) -> int:
    from spanmend.cli.running import run_flow

    return run_flow(kind, flags)


def _run_study(kind: Any, flags: Mapping[str, Any]) -> int:
    from spanmend.cli.running import run_study

    return run_study(kind, flags)


explain = settings_command(
    ExplainSettings, _run_flow, "no_prefect", "dry_run", "list_sessions", "as_json"
)
replay, repair, fix, run = (
    settings_command(kind, _run_flow, "no_prefect", "dry_run", "as_json")
    for kind in (ReplaySettings, RepairSettings, FixSettings, RunSettings)
)

study = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
for _kind, _about in (
    (ControlledSettings, "Generate failures, search them, and compare repair units."),
    (AuditSettings, "Compare repair units on a run's failures, and audit its spans."),
):
    study.command(_kind.study, cls=PanelCommand, help=_about)(
        settings_command(_kind, _run_study, "no_prefect", "as_json")
    )


def show(
    run: Run,
    case: Annotated[
        str,
        Argument(
            help="A case's id. Its first characters or its task's id will do, if they fit only "
            "one case. Default: the only one."
        ),
    ] = "",
    format: Annotated[
        ShowFormat, Option(help="patch: the change that mends it. case, script: the repaired run.")
    ] = ShowFormat.text,
    details: Annotated[
        bool, Option("--details", help="Add the certificate, the baselines and the timeline.")
    ] = False,
    shell: Annotated[
        int | None, Option(metavar="K", help="Open a shell in the sandbox just before step K.")
    ] = None,
    sandbox: Sandbox = SandboxName.auto,
    allow_network: AllowNetwork = False,
    mount: Mounts = None,
    project: ProjectFolder = None,
    secret: Secrets = None,
    secret_files: SecretFiles = None,
    as_json: AsJson = False,
) -> None:
    from spanmend.cli import reading

    if (shell is not None) + as_json + (format != ShowFormat.text) > 1:
        raise InputError("give only one of --format, --json and --shell")
    if details and (shell is not None or as_json or format != ShowFormat.text):
        raise InputError("--details would have no effect: it needs the plain text")
    grants = _grants(
        sandbox,
        allow_network=allow_network,
        mount=mount,
        project=project,
        secret=secret,
        secret_files=secret_files,
    )
    if shell is not None:
        return reading.shell(run, case, shell, grants)
    is_script = format == ShowFormat.script
    _refuse(grants, ("sandbox", "allow_network", "mount") if is_script else (), "--shell")
    return reading.show(run, case, "json" if as_json else format, grants, details=details)


def verify(
    run: Annotated[Path, Argument(help="A run folder, a case's folder, or one record.")],
    public_key: Annotated[
        str | None, Option(metavar="HEX", help="The key that must have signed it.")
    ] = None,
    re_execute: Annotated[
        bool,
        Option(
            "--re-execute",
            help="Run each explanation and repair again, and search below each exact one.",
        ),
    ] = False,
    sandbox: Sandbox = SandboxName.auto,
    allow_network: AllowNetwork = False,
    mount: Mounts = None,
    project: ProjectFolder = None,
    secret: Secrets = None,
    secret_files: SecretFiles = None,
    python: Annotated[str, as_for_replay("python")] = "",
    max_memory: Annotated[float | None, as_for_replay("max_memory")] = None,
    max_disk: Annotated[float | None, as_for_replay("max_disk")] = None,
    max_processes: Annotated[int | None, as_for_replay("max_processes")] = None,
    max_snapshot_disk: Annotated[float | None, as_for_replay("max_snapshot_disk")] = None,
    as_json: AsJson = False,
) -> None:
    from spanmend.cli import terminal
    from spanmend.cli.verifying import print_verified
    from spanmend.reports.verifying import verify_path

    grants = _grants(
        sandbox,
        allow_network=allow_network,
        mount=mount,
        project=project,
        secret=secret,
        secret_files=secret_files,
        python=python,
        max_memory=max_memory,
        max_disk=max_disk,
        max_processes=max_processes,
        max_snapshot_disk=max_snapshot_disk,
    )
    if not re_execute:
        _refuse(grants, (), "--re-execute")
    found = verify_path(run, public_key, re_execute, grants)
    if as_json:
        terminal.print_json(found.model_dump())
    else:
        print_verified(found, files_too=run.is_dir(), re_execute=re_execute)
    raise typer.Exit(0 if found else 1)


def sql(
    runs: Runs,
    query: Annotated[str, Argument(help="DuckDB SQL. `SHOW TABLES` lists what there is.")],
    format: Annotated[RowFormat, Option(help="json is a list of row objects.")] = RowFormat.table,
    as_json: AsJson = False,
) -> None:
    from spanmend.cli import reading

    reading.sql(runs, query, "json" if as_json else format)


def report(
    runs: Runs,
    format: Annotated[
        list[ReportFormat] | None,
        Option(
            help="Write tables for a paper in place of HTML and Markdown. May be repeated. "
            "summary: print a few lines of Markdown for a pull request."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Where a comparison of models goes, and where --format writes. "
            "Default for --format: RUN/paper.",
        ),
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="OLD", help="An earlier run, whose signatures are known.")
    ] = None,
    fail_on: Annotated[
        FailOn | None, Option(help="new: exit 1 if the run has a signature that OLD lacks.")
    ] = None,
    accepted: Annotated[
        Path | None,
        Option(metavar="FILE", help="Signatures that do not count as new, one on each line."),
    ] = None,
) -> None:
    from spanmend.cli import reading

    formats = [*map(str, format or [])]
    summary = ReportFormat.summary in formats
    for name, given in (("--fail-on", fail_on), ("--accepted", accepted)):
        if given and not baseline:
            raise InputError(f"{name} would have no effect: it needs --baseline")
    if baseline and not (fail_on or summary):
        raise InputError("--baseline would have no effect: it needs --fail-on or --format summary")
    if not (baseline or summary):
        return reading.report(runs, formats, out)
    asked = "--format summary" if summary else "--fail-on"
    if len(runs) > 1:
        raise InputError(f"{asked} takes one run. Name the earlier one with --baseline")
    if out or {*formats} - {ReportFormat.summary}:
        unused = "--out" if out else "a --format for a paper"
        raise InputError(f"{unused} would have no effect: {asked} prints, and writes no files")
    status = reading.gate(runs[0], baseline, accepted, summary=summary)
    raise typer.Exit(status if fail_on else 0)
