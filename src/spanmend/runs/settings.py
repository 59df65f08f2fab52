"""Each flow's settings. Flags, a config file and Prefect's form all fill these, by the same names.

An empty text or 0 means "not set" wherever it can, and None only where 0 has a meaning.
"""

import math
import re
from collections.abc import Mapping
from os.path import expanduser
from pathlib import Path
from typing import Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, JsonValue, field_validator, model_validator

from spanmend import plugins
from spanmend.base import Model
from spanmend.cases.actions import ShellText
from spanmend.cases.case import MAX_TIMEOUT, Check
from spanmend.regeneration.claims import PolicyName, Terms
from spanmend.runs.form import as_form
from spanmend.sandboxes.protocol import Backend, SandboxOptions
from spanmend.search.claims import Limits
from spanmend.text import flag, split_at_commas, without_home
from spanmend.tuned.card import adapter_digest

PATH_FIELDS = (
    "inputs",
    "out",
    "mount",
    "allow_path",
    "prompts",
    "key",
    "files",
    "task",
    "questions",
    "state_from",
    "python",
    "adapter",
    "runs",
    "dataset",
    "secret_files",
)
_LIST_FIELDS = ("inputs", "task", "mount", "allow_path", "secret", "secret_files", "protect")
_NO_BEARING_ON_RESULTS = {
    *("inputs", "out", "jobs", "allow_path", "sandbox_block", "run_store_block", "model_block"),
    *("key", "key_block", "files", "image", "task", "python", "adapter", "secret_files"),
    *("base_url", "questions", "state_from", "case", "fork", "run", "max_snapshot_disk", "dask"),
    *("api_key_env", "prompts", "max_concurrent_requests", "request_timeout", "request_retries"),
}

_IN_A_PRIVATE_KEY = "PRIVATE KEY|MC4CAQAwBQYDK2Vw"
"""Its heading, or how every Ed25519 key begins in base64."""
_TO_REGENERATE = ("policy", "method", "samples", "max_steps", "step_budget", "token_budget")

REMOVED = "[secret removed]"
"""What Prefect keeps of a secret in a setting."""

Flow = Literal["replay", "repair", "fix", "run"]


class OutputSettings(Model):
    """Where a run goes, and who signs it."""

    # A key typed in place of its variable's name must not be echoed.
    model_config = ConfigDict(hide_input_in_errors=True, json_schema_extra=as_form)

    out: str = Field("", description="A new folder, or a run to resume. Default: new, under runs/.")
    key: str = Field(
        "",
        title="Key File",
        description="The path of a PEM file with the Ed25519 key to seal with, and never the key "
        "itself. Default: your own.",
        # With this, Prefect's server refuses a pasted key before it stores the form.
        json_schema_extra={"pattern": f"^(?![\\s\\S]*(?:{_IN_A_PRIVATE_KEY}))"},
    )
    key_block: str = Field("", description="The name of a saved Signing Key block.")
    run_store_block: str = Field("", description="The name of a saved Run Store block.")

    @field_validator(*_LIST_FIELDS, mode="before", check_fields=False)
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator(*PATH_FIELDS, check_fields=False)
    @classmethod
    def _with_home(cls, value: str | list[str]) -> str | list[str]:
        return expanduser(value) if isinstance(value, str) else [*map(expanduser, value)]  # noqa: PTH111

    @field_validator("*")
    @classmethod
    def _is_whole(cls, value: Any) -> Any:
        if REMOVED in str(value):
            raise ValueError(
                f"Prefect did not keep its secret; type it again in place of {REMOVED}"
            )
        return value

    @field_validator("key", "key_block")
    @classmethod
    def _is_no_key(cls, value: str) -> str:
        if is_a_private_key(value):
            raise ValueError("give the path of the key's file, or the name of a Signing Key block")
        return value

    @property
    def given(self) -> set[str]:
        """The settings that the user chose. A form sends every default along, so if all of those
        are set, only the values that differ from them count."""
        fields = type(self).model_fields
        is_a_form = all(n in self.model_fields_set for n, f in fields.items() if f.default)
        chosen = set() if is_a_form else self.model_fields_set
        return {
            name
            for name, value in self
            if value != fields[name].default or (name in chosen and value not in (None, "", []))
        }

    @classmethod
    def defining_fields(cls) -> set[str]:
        return cls.model_fields.keys() - _NO_BEARING_ON_RESULTS

    def defining(self) -> dict[str, JsonValue]:
        return self.model_dump(mode="json", include=self.defining_fields())


class SandboxSettings(OutputSettings):
    sandbox: Backend = Field("auto", description="auto: bubblewrap if it works, or else Docker.")
    max_memory: float = Field(4, ge=0.01, le=1e6, description="On Docker: GiB for a container.")
    max_processes: int = Field(2048, ge=16, description="On Docker: processes in a container.")
    allow_network: bool = Field(
        False, description="Grant the network to imported logs, and to cases that ask for it."
    )
    mount: list[str] = Field([], description="A host folder to show read-only in the sandbox.")
    python: str = Field("", description="The Python in which AppWorld or ToolSandbox is installed.")
    secret: list[str] = Field([], description="A variable to hand to cases that store its name.")
    secret_files: list[str] = Field(
        [], description="A folder or tar file with the start files that a run withheld as secret."
    )
    sandbox_block: str = Field("", description="The name of a saved Sandbox block.")

    def sandbox_options(self) -> SandboxOptions:
        mounts = tuple(Path(mount).absolute() for mount in self.mount)
        return SandboxOptions(
            backend=self.sandbox,
            allow_network=self.allow_network,
            mounts=mounts,
            python=Path(self.python).absolute() if self.python else None,
            max_memory=self.max_memory,
            max_processes=self.max_processes,
        )


class Settings(SandboxSettings):
    """A cap of 0 is none."""

    flow: ClassVar[Flow]

    no_snapshots: bool = Field(
        False, description="Replay every attempt from the start, with no memo and no timeline."
    )
    image: str = Field(
        "",
        pattern=r"^$|\S",
        description="For every case: a Docker image, a saved one, or a root file system.",
    )
    files: str = Field("", description="For every case: a folder or tar file to copy into workdir.")
    workdir: ShellText = Field("", pattern="^$|^/", description="For every case: where steps run.")
    verify: ShellText = Field(
        "", pattern=r"^$|\S", description="For every case: the check, a command that exits 0."
    )
    check_runs: int = Field(
        0, ge=0, le=100, description="Runs of the check on an end state. Default: 3 for shell."
    )
    model: str = Field("", description="The model's name at the endpoint.")
    base_url: str = Field("", description="An OpenAI-compatible endpoint. Default: OpenAI's.")
    api_key_env: str = Field(
        "",
        pattern=r"^([A-Za-z_]\w*)?$",
        description="The name of the variable that holds the key. Default: OPENAI_API_KEY, "
        "but only for OpenAI's own address and OPENAI_BASE_URL.",
    )
    model_block: str = Field("", description="The name of a saved Model Endpoint block.")
    prompts: str = Field("", description="A folder with your own prompt templates.")
    temperature: float | None = Field(None, ge=0, description="Default: the endpoint's.")
    seed: int | None = Field(None, description="For the model, and for --max-fix-cases.")
    max_reply_tokens: int = Field(0, ge=0, description="The longest reply. Default: the model's.")
    input_price: float = Field(0, ge=0, description="Dollars a million tokens, if not the list's.")
    output_price: float = Field(0, ge=0, description="Likewise, for the replies' tokens.")
    max_concurrent_requests: int = Field(4, ge=1, description="Requests at once, over all jobs.")
    request_timeout: float = Field(600, gt=0, le=86400, description="Seconds for one request.")
    request_retries: int = Field(7, ge=0, description="Retries after a 429, a 5xx or a timeout.")
    max_tokens: int = Field(0, ge=0, description="A cap on each case's tokens.")
    max_cost: float = Field(0, ge=0, description="A cap on each case's cost, in dollars.")
    max_seconds: float = Field(0, ge=0, description="A cap on each case's time.")
    questions: str = Field("", description="A file of your own questions about each case.")
    state_from: str = Field("", description="A run whose decisions are reused, not asked again.")

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_address(cls, value: str) -> str:
        return check_base_url(value)

    @model_validator(mode="after")
    def _names_its_model(self) -> Self:
        # A replay may take the model's name from the run that it repeats.
        if (self.base_url or self.asks_model) and not self.has_model and self.flow != "replay":
            raise ValueError("no model is named; give --model or --model-block")
        return self

    @property
    def has_model(self) -> bool:
        return bool(self.model or self.model_block)

    @property
    def uses_model(self) -> bool:
        """For commands, as opposed to answers."""
        return False

    @property
    def asks_model(self) -> bool:
        return self.uses_model or bool(self.questions)


class InputSettings(Settings):
    """What the flows that read cases share."""

    inputs: list[str] = Field(min_length=1, description="Logs, case files, or folders of them.")
    task: list[str] = Field(
        [], description="SWE-bench instances or Harbor tasks, which supply checks and references."
    )
    repeat: int = Field(1, ge=1, le=1000, description="Replays of each case; all must hold.")
    filter: str = Field("", description="Work only on ids in which this regex is found.")
    limit: int = Field(0, ge=0, description="Work only on the first N eligible cases.")
    jobs: int = Field(0, ge=0, description="Cases at once. Default: one a core, up to 8.")
    dask: str = Field("", description="A Dask scheduler's address. Its workers take the cases.")
    strict: bool = Field(False, description="Compare outputs as well as exit codes.")
    max_divergence: float = Field(
        0.1, ge=0, le=1, description="The share of compared steps that may diverge."
    )
    allow_path: list[str] = Field(
        [], description="A folder, besides its own, that a case's paths may lead into."
    )

    @field_validator("filter")
    @classmethod
    def _is_a_regex(cls, value: str) -> str:
        try:
            re.compile(value)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return value


class ReplaySettings(InputSettings):
    flow = "replay"

    case: str = Field("", description="Of a run folder: repeat this case only.")
    fork: int | None = Field(
        None, ge=0, description="Of a run folder: repeat N decisions of each case, then ask anew."
    )


class RunSettings(Settings):
    flow = "run"

    goal: ShellText = Field(pattern=r"\S", description="What the agent is to do.")
    protect: list[str] = Field([], description="A glob of files that the agent must not change.")
    max_steps: int = Field(30, ge=1, description="The most commands that the agent may run.")
    timeout: float = Field(60, gt=0, le=MAX_TIMEOUT, description="Seconds a step.")

    @model_validator(mode="after")
    def _makes_a_check(self) -> Self:
        if self.protect and not self.verify:
            raise ValueError("--protect is part of the check, so it needs --verify")
        self.check()
        return self

    @property
    def uses_model(self) -> bool:
        return True

    def check(self) -> Check | None:
        return Check(command=self.verify, protect=(*self.protect,)) if self.verify else None


class AttemptSettings(InputSettings):
    """What `repair` and `fix` share."""

    fix_attempts: int = Field(3, ge=1, description="The attempts of the fix loop on one span.")
    no_feedback: bool = Field(False, description="Send the first prompt again for every attempt.")
    show_check_output: bool = Field(False, description="Show the model what the check printed.")
    max_fix_cases: int = Field(0, ge=0, description="Ask about a seeded sample of N cases only.")
    max_snapshot_disk: float = Field(2, ge=0, description="GiB for the snapshots of each job.")
    max_attempts: int = Field(0, ge=0, description="A cap on each case's attempts.")
    max_run_attempts: int = Field(0, ge=0, description="A cap on the run's attempts.")
    max_run_tokens: int = Field(0, ge=0, description="A cap on the run's tokens.")
    max_run_cost: float = Field(0, ge=0, description="A cap on the run's cost, in dollars.")
    max_run_seconds: float = Field(0, ge=0, description="A cap on the run's time.")

    @property
    def snapshot_room(self) -> float:
        return self.max_snapshot_disk * 1024**3 or math.inf


class RepairSettings(AttemptSettings):
    flow = "repair"

    proposer: list[str] = Field(
        [],
        description="Any of delete, reference, donor and model, joined by commas. "
        "Default: delete and reference, and model if one is named.",
    )
    adapter: str = Field("", description="A folder that `train` wrote, whose model also proposes.")
    min_span_length: int = Field(0, ge=0, description="The shortest span to try; 0 inserts.")
    max_span_length: int = Field(4, ge=0, description="The longest span to try.")
    max_replacement_length: int = Field(5, ge=1, description="The longest slice of a donor.")
    max_model_spans: int = Field(6, ge=1, description="The spans that the model is asked about.")
    pick: Literal["auto", "always", "never"] = Field(
        "auto",
        description="Ask the model which step went wrong. auto: before it is asked for repairs.",
    )
    suffix: Literal["keep", "strict", "regenerate"] = Field(
        "keep",
        description="keep: later steps run again. strict: and must give back the same. "
        "regenerate: a policy goes on from a prefix.",
    )
    policy: PolicyName = Field(
        "model", description="To regenerate: the model, or ALFWorld's planner, which is an oracle."
    )
    method: Literal["search", "route", "compare"] = Field(
        "search",
        description="To regenerate. search: for the longest prefix that recovers. route: keep a "
        "prefix or restart, as the router says. compare: keep, restart and continue, matched.",
    )
    samples: int = Field(1, ge=1, le=1000, description="To regenerate: trials of each method.")
    max_steps: int = Field(50, ge=1, description="To regenerate: new steps after one prefix.")
    step_budget: int = Field(200, ge=1, description="To regenerate: new steps in one trial.")
    token_budget: int = Field(0, ge=0, description="To regenerate: tokens in one trial.")

    @field_validator("proposer", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        names = split_at_commas(value)
        known = [*plugins.installed("proposer"), "model"]
        for name in names:
            if name not in known:
                raise ValueError(f"unknown proposer {name!r}; choose from {', '.join(known)}")
        return list(dict.fromkeys(names))

    @model_validator(mode="after")
    def _lengths_in_order(self) -> Self:
        if self.min_span_length > self.max_span_length:
            raise ValueError("min_span_length is greater than max_span_length")
        return self

    @model_validator(mode="after")
    def _fits_its_suffix(self) -> Self:
        if not regenerates(self):
            for name in _TO_REGENERATE:
                if getattr(self, name) != RepairSettings.model_fields[name].default:
                    raise ValueError(f"{flag(name)} needs --suffix regenerate")
        elif self.adapter or {*self.proposer} - {"delete", "model"}:
            raise ValueError("with --suffix regenerate only the policy proposes; see --policy")
        return self

    @classmethod
    def of_a_run(cls, stored: Mapping[str, object]) -> Self:
        """From a definition's settings, which may be a study's."""
        names = stored.keys() & cls.defining_fields()
        if stored.get("suffix") != "regenerate":  # a study has a max_steps of another meaning
            names -= {*_TO_REGENERATE}
        known = {name: stored[name] for name in names}
        return cls.model_validate({**known, "inputs": ["sealed"]})

    @property
    def proposers(self) -> list[str]:
        if regenerates(self):
            return []
        return self.proposer or ["delete", "reference", *(["model"] if self.has_model else [])]

    @property
    def uses_model(self) -> bool:
        return self.policy == "model" if regenerates(self) else "model" in self.proposers

    @property
    def asks_model(self) -> bool:
        picks = self.pick == "auto" and regenerates(self) and self.has_model
        return super().asks_model or self.pick == "always" or picks

    def terms(self) -> Terms:
        return Terms.model_validate(self, from_attributes=True)

    def limits(self) -> Limits:
        return Limits(
            min_span_length=self.min_span_length,
            max_span_length=self.max_span_length,
            suffix="strict" if self.suffix == "strict" else "keep",
        )

    def defining(self) -> dict[str, JsonValue]:
        adapter = self.adapter and adapter_digest(Path(self.adapter))
        return {**super().defining(), "proposer": [*self.proposers], "adapter": adapter}


class FixSettings(AttemptSettings):
    flow = "fix"

    at: int = Field(
        0, ge=0, description="The step to fix. Default: the labelled one, or the first that failed."
    )
    fix: Literal["auto", "none", "generate", "loop"] = Field(
        "auto",
        description="none: only reproduce the step. generate: one attempt. loop: --fix-attempts "
        "of them, with feedback. auto: generate with a model, and none without.",
    )
    fix_command: str = Field("", description="Your own fix, tried with no model.")
    signature: str = Field(
        "", description="Text that marks the failure. Default: the step's first line of error."
    )

    @model_validator(mode="after")
    def _has_one_source_of_fixes(self) -> Self:
        if self.fix_command and self.fix != "auto":
            raise ValueError("give --fix-command or --fix, not both")
        return self

    @property
    def uses_model(self) -> bool:
        if self.fix == "auto":
            return self.has_model and not self.fix_command
        return self.fix != "none"

    @property
    def attempts(self) -> int:
        if self.fix == "loop":
            return self.fix_attempts
        return int(self.uses_model or bool(self.fix_command))


FLOWS: dict[str, type[Settings]] = {
    kind.flow: kind for kind in (ReplaySettings, RepairSettings, FixSettings, RunSettings)
}


def with_no_home(stored: Mapping[str, Any]) -> dict[str, Any]:
    """For run.json. A repeated run expands `~` in a mount again, and has the rest in its cases."""
    named = {n: without_home(stored[n]) for n in ("verify", "workdir", "goal") if n in stored}
    mounts = {"mount": [*map(without_home, stored["mount"])]} if "mount" in stored else {}
    return {**stored, **named, **mounts}


def is_a_private_key(text: str) -> bool:
    return bool(re.search(_IN_A_PRIVATE_KEY, text))


def regenerates(settings: Settings) -> bool:
    return isinstance(settings, RepairSettings) and settings.suffix == "regenerate"


def check_base_url(value: str) -> str:
    parts = urlsplit(value)
    if value and (parts.scheme not in ("http", "https") or not parts.hostname):
        raise ValueError("should be an address such as http://127.0.0.1:8080/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError("it is stored with the run, so it may hold no password and no query")
    return value
