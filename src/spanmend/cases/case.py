"""A case: one recorded run."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AwareDatetime,
    Field,
    JsonValue,
    SerializeAsAny,
    ValidationError,
    field_validator,
    model_validator,
)

from spanmend import plugins
from spanmend.base import Model
from spanmend.cases.actions import Action, Actions, Observation, ShellText, Turn
from spanmend.cases.archives import content_digest

MAX_TIMEOUT = 7 * 24 * 3600
MAX_STEPS = 100_000

WhyNot = Literal["changes nothing", "did not run", "has no result", "cannot be replayed"]
Author = Literal["agent", "user", "tool", "unknown"]
"""The others are of changes that no step of the agent's makes in a replay: the user's own, with
those of their editor and hooks; those of an installer or formatter that cannot run there; and any
in a log that is incomplete."""
Language = Literal["bash", "json", "python", "text"]
TestRunner = Literal["pytest", "django", "sympy"]


_A_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?", re.ASCII)
_Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")] | None


def text_digest(text: str) -> str:
    """Give the SHA-256 of a file's text as logs show it: with LF, and no byte-order mark.

    Times are left out, since a generated file has that of its replay.
    """
    shown = _A_TIME.sub("", text.removeprefix("\ufeff").replace("\r\n", "\n"))
    return hashlib.sha256(shown.encode(errors="replace")).hexdigest()


class Step(Model):
    """An action and what the recording says it gave back; None where that was not recorded."""

    action: Action
    exit_code: int | None = None
    output: str | None = None
    timed_out: bool = False
    said: str | None = Field(default=None, exclude_if=lambda words: words is None)
    """What the agent wrote just before it took the step."""
    prompt: str | None = Field(default=None, exclude_if=lambda words: words is None)
    """What the user had just asked. The steps that follow serve it too, until the next one."""
    tool: str | None = Field(default=None, exclude_if=lambda name: name is None)
    time: AwareDatetime | None = Field(default=None, exclude_if=lambda time: time is None)
    """When it ended."""
    parallel: bool | None = Field(default=None, exclude_if=lambda parallel: not parallel)
    """The call was made in the same message as that of the step before."""
    author: Author = Field(default="agent", exclude_if=lambda author: author == "agent")
    file_before: _Digest = Field(default=None, exclude_if=lambda digest: digest is None)
    file_after: _Digest = Field(default=None, exclude_if=lambda digest: digest is None)
    """These two are the `text_digest` of the file that it edits, where the log holds that file."""

    labels: ClassVar[tuple[str, ...]] = ("said", "prompt", "tool", "time", "parallel")
    """These fields only describe it. No result and no digest depends on them."""

    @classmethod
    def of(cls, action: Action, seen: Observation) -> Self:
        """A clipped output is left out: no replay could match it."""
        output = None if seen.clipped else seen.output
        return cls(action=action, exit_code=seen.exit_code, output=output, timed_out=seen.timed_out)

    @field_validator("exit_code", mode="before")
    @classmethod
    def _no_boolean(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("should be a number; true would be read as 1, which is a failure")
        return value


class NotReplayed(Model):
    """Calls in a log that are no steps."""

    tool: str
    why: WhyNot
    count: int = Field(ge=1)

    def __str__(self) -> str:
        return f"{self.count} {self.tool} ({self.why})"

    @property
    def may_matter(self) -> bool:
        return self.why in ("has no result", "cannot be replayed")


class WithheldFile(Model):
    """A file that held a secret, and so is not in the tar file that a run stores."""

    field: str
    """Of the case, such as `environment.files`."""
    path: str
    sha256: str
    mode: int
    mtime: float


class Check(Model):
    command: ShellText = Field(pattern=r"\S")
    files: Path | None = None
    patch: str | None = None
    """A git patch of the start state. The files that it touches are written whole beforehand."""
    protect: tuple[ShellText, ...] = ()
    unprotect: tuple[ShellText, ...] = Field(default=(), exclude_if=lambda globs: not globs)
    """Test files and start-up hooks that a repair or an agent may change."""
    junit: ShellText | None = None
    runner: TestRunner | None = None
    """Whose output shows which tests passed. Then `must_pass` decides, and not the exit code."""
    must_pass: tuple[str, ...] = ()
    may_skip: tuple[str, ...] = Field(default=(), exclude_if=lambda tests: not tests)
    """The tests of `must_pass` that also count if they are skipped."""
    solved_by_reference: bool = Field(default=False, exclude_if=lambda solved: not solved)
    """The case's reference is the task's own solution, so it must pass this check."""
    live: bool = False
    timeout: float = Field(default=600, gt=0, le=MAX_TIMEOUT)

    @field_validator("protect", "unprotect")
    @classmethod
    def _no_braces(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            if not pattern.strip() or re.search(r"\{.*,.*\}", pattern):
                raise ValueError(f"{pattern!r} is empty or has braces; give one pattern for each")
        return patterns

    @model_validator(mode="after")
    def _named_tests_need_a_report(self) -> Self:
        if self.must_pass and not (self.junit or self.runner):
            raise ValueError("`must_pass` needs `junit` or `runner`, to look the tests up")
        if self.runner and (self.junit or not self.must_pass):
            raise ValueError("`runner` needs `must_pass`, and takes the place of `junit`")
        if others := {*self.may_skip} - {*self.must_pass}:
            raise ValueError(f"`may_skip` names {min(others)}, which is not in `must_pass`")
        return self


class EnvironmentSpec(Model):
    """The `environment` of a case file. Each kind subclasses it with fields of its own.

    A field of type `Path` is confined to the case's folder and copied into the run as a tar file.
    """

    kind: str

    action_kinds: ClassVar[frozenset[str]]
    in_memory: ClassVar[bool] = False
    """Whether its steps are mere function calls, so that many of its cases can share a task."""
    takes_check: ClassVar[bool] = False
    """Whether the verdict comes from the case's `check`, not from the environment itself."""
    is_a_chat: ClassVar[bool] = False
    """Whether its agent is a chat model that calls tools. Its environment then has a `briefing`."""

    @property
    def language(self) -> Language:
        """In which a model writes its actions: json for tool calls, text for a game's commands."""
        if "command" in self.action_kinds:
            return "bash"
        return "json" if "tool_call" in self.action_kinds else "python"

    @property
    def turns(self) -> tuple[Turn, ...]:
        """The recorded dialogue, if a user took part."""
        return ()

    def with_turns(self, turns: tuple[Turn, ...]) -> Self:
        return self

    def task_as_told(self, task: str | None) -> str | None:
        """Give what the agent knew of a case's `task`, which may be a simulated user's secret."""
        return task

    @property
    def own_task_id(self) -> str | None:
        """The task's name in its benchmark, if the environment holds that itself."""
        return None

    @property
    def task_key(self) -> str | None:
        """Equal for runs of one task, if their own words for it need not be."""
        return None

    def start_state(self) -> JsonValue:
        """Equal for cases that start alike. Their runs may be donors for one another."""
        stored = {name: content_digest(path) for name, path in self if isinstance(path, Path)}
        return {**self.model_dump(mode="json"), **stored}


class Case(Model):
    format: Literal[1] = 1
    id: str = Field(min_length=1)
    task: str | None = None
    task_id: str | None = None
    """The task's name in its benchmark, by which `--task` finds its check and reference."""
    model: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """The model that the agent ran on."""
    trial: int | None = Field(default=None, exclude_if=lambda number: number is None)
    """Which of that model's runs on the task this is."""
    example: bool = Field(default=False, exclude_if=lambda example: not example)
    """It was written as an example, and is no run of a model."""
    environment: SerializeAsAny[EnvironmentSpec]
    outcome: Literal["passed", "failed"] | None = None
    failed_after: tuple[int, ...] = ()
    """Steps after which the check was run at the time, and failed."""
    steps: tuple[Step, ...] = Field(max_length=MAX_STEPS)
    claim: str | None = Field(default=None, exclude_if=lambda words: words is None)
    """What the agent wrote after its last step."""
    patch: str | None = None
    """What the recorded run changed in its workdir, as a git diff."""
    end_state: dict[ShellText, _Digest] | None = Field(None, exclude_if=lambda files: files is None)
    """The SHA-256 of each file in the workdir that the run changed, or None if that is gone."""
    check: Check | None = None
    reference: Actions = ()
    reference_patch: str | None = None
    """A git patch of the start state. Writing each of its files whole follows the `reference`."""
    labelled_steps: tuple[int, ...] = ()
    """Steps that someone has labelled as incorrect."""
    excluded: str | None = None
    """Why nothing can be learnt from this case, where its importer knows that already."""
    re_executable: bool = True
    """False once a secret has been taken out of something that runs."""
    withheld_files: tuple[WithheldFile, ...] = Field((), exclude_if=lambda files: not files)
    not_replayed: tuple[NotReplayed, ...] = ()
    warnings: tuple[str, ...] = ()
    """What its importer could not read, or had to assume."""
    notes: tuple[str, ...] = Field((), exclude_if=lambda notes: not notes)
    """How it was put together from the user's project, in sentences."""

    @field_validator("environment", mode="before")
    @classmethod
    def _read_by_kind(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        kind = EnvironmentSpec.model_validate({k: v for k, v in value.items() if k == "kind"}).kind
        try:
            spec = plugins.load("environment", kind)
        except ValueError as unknown:
            raise _wrong_kind(kind, unknown) from None
        return spec.model_validate(value)

    @model_validator(mode="after")
    def _fits_its_environment(self) -> Self:
        spec = self.environment
        for field, actions in (("steps", self.actions), ("reference", self.reference)):
            for number, action in enumerate(actions, 1):
                if action.kind not in spec.action_kinds:
                    raise ValueError(
                        f"{field}[{number}]: a {spec.kind} environment cannot run "
                        f"an action of kind {action.kind}"
                    )
        for number in self.labelled_steps:
            if not 1 <= number <= len(self.steps):
                raise ValueError(f"labelled_steps: the case has no step {number}")
        if self.check and not spec.takes_check:
            raise ValueError(f"check: a {spec.kind} environment has a check of its own")
        return self

    @property
    def actions(self) -> Actions:
        return tuple(step.action for step in self.steps)

    @property
    def labels(self) -> tuple[str, ...]:
        """Name the fields that only describe the case. No result and no digest depends on them."""
        is_repeated = self.task_id == self.environment.own_task_id
        return ("claim", "model", "trial", "example", *["task_id"] * is_repeated)

    @property
    def must_pass(self) -> tuple[str, ...]:
        return self.check.must_pass if self.check else ()

    @property
    def default_check_runs(self) -> int:
        """An environment's own verdict is computed, and an operator's command may be flaky."""
        return 3 if self.check else 1

    def with_environment(self, **fields: Any) -> Self:
        return self.model_copy(update={"environment": self.environment.model_copy(update=fields)})

    def paths(self) -> dict[str, Path]:
        """By field, such as `check.files`."""
        return {
            f"{part}.{name}": value
            for part in ("environment", "check")
            for name, value in getattr(self, part) or ()
            if isinstance(value, Path)
        }

    def map_paths(self, change: Callable[[str, Path], Path]) -> Self:
        """A copy in which each path is `change(field, path)`."""
        case = self
        for field, path in self.paths().items():
            part, name = field.split(".")
            changed = getattr(case, part).model_copy(update={name: change(field, path)})
            case = case.model_copy(update={part: changed})
        return case


def _wrong_kind(kind: str, error: ValueError) -> ValidationError:
    return ValidationError.from_exception_data(
        "environment",
        [{"type": "value_error", "loc": ("kind",), "input": kind, "ctx": {"error": error}}],
    )
