"""The groups of settings that most commands have: input, checks, sandbox and output."""

import math
import os
import re
from pathlib import Path

from pydantic import Field, field_validator

from spanmend.cases.actions import ShellText
from spanmend.errors import InputError
from spanmend.execution.opening import ExecutionOptions
from spanmend.sandboxes.protocol import Backend, SandboxOptions
from spanmend.settings.base import IN_A_PRIVATE_KEY, SettingsGroup, is_a_private_key


class InputSettings(SettingsGroup):
    panel = "Input"

    inputs: list[str] = Field(min_length=1, description="Logs, case files, or folders of them.")
    task: list[str] = Field(
        [], description="SWE-bench instances or Harbor tasks, which supply checks and references."
    )
    tools: str = Field("", description="A Python file whose functions are the agent's tools.")
    judge: str = Field(
        "", description="The function of --tools that gives the verdict. Default: judge."
    )
    mcp: ShellText = Field("", description="The command that starts the agent's MCP server.")
    filter: str = Field("", description="Work only on ids in which this regex is found.")
    limit: int = Field(0, ge=0, description="Work only on the first N eligible cases.")
    allow_path: list[str] = Field(
        [], description="A folder, besides its own, that a case's paths may lead into."
    )
    start: str = Field(
        "", description="The commit at which a session in your project began. Default: recovered."
    )

    @field_validator("filter")
    @classmethod
    def _is_a_regex(cls, value: str) -> str:
        try:
            re.compile(value)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return value


class OverrideSettings(SettingsGroup):
    """These fill in or replace what a case says."""

    panel = "Input"

    image: str = Field(
        "",
        pattern=r"^$|\S",
        description="For every case: an image by name or saved, a root file system, a Dockerfile's "
        "folder, or `host` for this machine's /usr.",
    )
    files: str = Field("", description="For every case: a folder or tar file for the workdir.")
    workdir: ShellText = Field("", pattern="^$|^/", description="For every case: where steps run.")
    verify: ShellText = Field(
        "", pattern=r"^$|\S", description="For every case: the check, a command that exits 0."
    )
    junit: ShellText = Field("", description="The JUnit report that the check writes.")
    unprotect: list[str] = Field([], description="A glob of test files that may be changed.")


class ComparisonSettings(SettingsGroup):
    panel = "Replay and check"

    repeat: int = Field(1, ge=1, le=1000, description="Replays of each case; all must hold.")
    strict: bool = Field(False, description="Compare outputs as well as exit codes.")
    max_divergence: float = Field(
        0.1, ge=0, le=1, description="The share of compared steps that may diverge harmlessly."
    )


class SandboxSettings(SettingsGroup):
    """What the operator grants to cases. Those of an earlier run may be a stranger's."""

    panel = "Sandbox"

    sandbox: Backend = Field("auto", description="auto: bubblewrap if it works, or else Docker.")
    max_memory: float = Field(4, ge=0.01, le=1e6, description="GiB of memory for a sandbox.")
    max_disk: float = Field(8, ge=0.01, le=1e6, description="GiB of disk that a step may fill.")
    max_processes: int = Field(2048, ge=16, description="Processes and threads in a sandbox.")
    max_snapshot_disk: float = Field(
        2, ge=0, description="GiB for the snapshots of each job; 0 is no cap."
    )
    allow_network: bool = Field(
        False, description="Grant the network to builds, imported logs, and cases that ask for it."
    )
    mount: list[str] = Field(
        [], description="A host folder or file to show read-only, at its own path."
    )
    project: str = Field(
        ".", description="Your repository, whose tools the agent's sessions in it may use."
    )
    python: str = Field(
        "",
        description="The Python for your tools, a bridge script, AppWorld or ToolSandbox.",
    )
    secret: list[str] = Field([], description="A variable to hand to cases that store its name.")
    secret_files: list[str] = Field(
        [], description="A folder or tar file with the start files that a run withheld as secret."
    )

    def sandbox_options(self) -> SandboxOptions:
        mounts = tuple(Path(os.path.normpath(Path(mount).absolute())) for mount in self.mount)
        return SandboxOptions(
            backend=self.sandbox,
            allow_network=self.allow_network,
            mounts=mounts,
            project=Path(self.project).absolute(),
            python=Path(self.python).absolute() if self.python else None,
            max_memory=self.max_memory,
            max_disk=self.max_disk,
            max_processes=self.max_processes,
        )

    def require_mounts(self) -> None:
        for mount in self.sandbox_options().mounts:
            if not (mount.is_dir() or mount.is_file()):
                raise InputError(f"mount: {mount} is not a folder or a file")
        if not Path(self.project).is_dir():
            raise InputError(f"project: {self.project} is not a folder")


class SandboxBlockSettings(SandboxSettings):
    """A flow may also take its grants from a block."""

    sandbox_block: str = Field("", description="The name of a saved Sandbox block.")


class CheckSettings(SettingsGroup):
    panel = "Replay and check"

    no_snapshots: bool = Field(
        False, description="Replay every attempt from the start, with no memo and no timeline."
    )
    check_runs: int = Field(
        0,
        ge=0,
        le=100,
        description="Runs of the check on an end state. Default: 3 to 20 for a shell.",
    )

    def execution_options(self, grants: SandboxSettings) -> ExecutionOptions:
        return ExecutionOptions(
            sandbox=grants.sandbox_options(),
            check_runs=self.check_runs,
            snapshots=not self.no_snapshots,
            snapshot_room=grants.max_snapshot_disk * 1024**3 or math.inf,
        )


class WorkerSettings(SettingsGroup):
    panel = "Running"

    jobs: int = Field(0, ge=0, description="Cores to keep busy. Default: all, up to 8.")
    dask: str = Field("", description="A Dask scheduler's address. Its workers take the cases.")


class OutputSettings(SettingsGroup):
    """These say where a run goes, and who signs it."""

    panel = "Output"

    out: str = Field(
        "",
        description="A new folder, or a run to resume. Default: under runs/.",
    )
    key: str = Field(
        "",
        title="Key File",
        description="The path of a PEM file with the Ed25519 key to seal with, and never the key "
        "itself. Default: your own.",
        # With this, Prefect's server refuses a pasted key before it stores the form.
        json_schema_extra={"pattern": f"^(?![\\s\\S]*(?:{IN_A_PRIVATE_KEY}))"},
    )
    key_block: str = Field("", description="The name of a saved Signing Key block.")
    run_store_block: str = Field("", description="The name of a saved Run Store block.")

    @field_validator("key", "key_block")
    @classmethod
    def _is_no_key(cls, value: str) -> str:
        if is_a_private_key(value):
            raise ValueError("give the path of the key's file, or the name of a Signing Key block")
        return value
