"""A SWE-bench instance, as a check and a reference."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from pydantic import AliasChoices, Field, field_validator

from spanmend.cases.case import Case, Check, TestRunner
from spanmend.environments.shell.spec import name_or_path
from spanmend.errors import InputError
from spanmend.importers.benchmarks import swebench_commands as commands
from spanmend.importers.benchmarks.swebench_runs import WORKDIR
from spanmend.importers.protocol import Part

_TIMEOUT = 1800
# SWE-bench took some names from the runs inside pytest's own tests: marks of progress, and tests in
# temporary files.
_PROGRESS = re.compile(r"\[(?:\d+%\])?")
_OF_PYTEST = re.compile(r"[^\s:]+\.(?:py|rst)::")
_NO_TESTS = (
    ".json",
    ".png",
    "csv",
    ".txt",
    ".md",
    ".jpg",
    ".jpeg",
    ".pkl",
    ".yml",
    ".yaml",
    ".toml",
)
_READ_PYTEST = (
    "pytest pytest_options pytest_v2 astroid astropy flask marshmallow matplotlib pvlib pydicom "
    "pylint pyvista requests scikit seaborn sphinx sqlfluff xarray"
)
_PARSERS: dict[str, TestRunner] = {
    **{f"parse_log_{name}": "pytest" for name in _READ_PYTEST.split()},
    "parse_log_django": "django",
    "parse_log_sympy": "sympy",
}
_OWN_RUNNERS: dict[str, TestRunner] = {"django/django": "django", "sympy/sympy": "sympy"}


@dataclass(frozen=True)
class Refused:
    """A row from which no check can be made. It excludes the cases of its instance."""

    name: str
    why: str = field(compare=False)

    def complete(self, case: Case) -> Case:
        advice = "Leave out --task, and give a check with --verify"
        reason = f"its task {self.name} cannot be used: {self.why}. {advice}"
        return case.model_copy(update={"excluded": case.excluded or reason})


class _InstallConfig(Part):
    """How SWE-rebench says that a row's project is installed and tested."""

    test_cmd: str = Field(pattern=r"\S")
    log_parser: str
    install: str | None = None
    eval_commands: list[str] | None = None


class Instance(Part):
    instance_id: str = Field(min_length=1)
    repo: str | None = None
    version: str | float | None = None
    problem_statement: str | None = None
    patch: str
    test_patch: str
    FAIL_TO_PASS: list[str] = Field(min_length=1)
    PASS_TO_PASS: list[str]
    image: str | None = Field(
        None, validation_alias=AliasChoices("image", "image_name", "docker_image")
    )
    log_parser: str | None = None
    eval_script: str | None = None
    eval_type: str = "pass_and_fail"
    install_config: _InstallConfig | None = None

    @field_validator("FAIL_TO_PASS", "PASS_TO_PASS", "install_config", mode="before")
    @classmethod
    def _json_in_text(cls, value: Any) -> Any:
        return json.loads(value) if isinstance(value, str) else value

    @field_validator("image")
    @classmethod
    def _no_path(cls, image: str | None) -> str | None:
        if image and name_or_path(image) != image:
            raise ValueError("should be the name of an image, and not a path")
        return image

    @property
    def name(self) -> str:
        return self.instance_id

    def complete(self, case: Case) -> Case:
        spec = dict(case.environment)
        try:
            check = self._check(has_network=spec["network"])
        except InputError as error:
            return Refused(self.name, str(error)).complete(case)
        task = case.task or self.problem_statement
        given = {"check": check, "reference": (), "reference_patch": self.patch, "task": task}
        if not (self.test_patch or self.eval_script):
            unpatched = f"{self.name} has no test patch, so the start state must hold its tests"
            given["warnings"] = (*case.warnings, unpatched)
        return Case.model_validate(dict(case) | given).with_environment(
            image=spec["image"] or self.image or None, workdir=spec["workdir"] or WORKDIR
        )

    @property
    def _names(self) -> tuple[str, ...]:
        names = (*self.FAIL_TO_PASS, *self.PASS_TO_PASS)
        return tuple(name for name in names if not _PROGRESS.fullmatch(name))

    @property
    def _repository(self) -> str:
        return self.repo or self.instance_id.rpartition("-")[0].replace("__", "/")

    def _check(self, *, has_network: bool) -> Check:
        """Raises InputError if the row's runner or its way of grading is not known."""
        if self.eval_type != "pass_and_fail":
            raise InputError(f"spanmend does not know the eval_type {self.eval_type}")
        runner = self._runner()
        script, patch = self._command(runner, has_network=has_network)
        must_run = {*self.FAIL_TO_PASS}
        return Check(
            command=script,
            patch=patch or None,
            runner=runner,
            must_pass=self._names,
            may_skip=tuple(name for name in self._names if name not in must_run),
            solved_by_reference=bool(self.patch.strip()),
            timeout=_TIMEOUT,
        )

    def _command(self, runner: TestRunner, *, has_network: bool) -> tuple[str, str]:
        """Give the check's command, and the patch whose files must be written before it."""
        if not self.eval_script:
            script = self._script(runner)
        elif not (script := commands.without_its_patch(self.eval_script, self.test_patch) or ""):
            return self.eval_script, ""
        # Some of pytest's own tests depend on how verbose their runner is.
        if runner == "pytest" and self._repository != "pytest-dev/pytest":
            script = commands.naming_skips(script)
        return script if has_network else commands.offline(script), self.test_patch

    def _runner(self) -> TestRunner:
        """Take it from the row's parser, or else from its repository or the names of its tests."""
        if parser := self.log_parser or (self.install_config and self.install_config.log_parser):
            if runner := _PARSERS.get(parser):
                return runner
            raise InputError(f"spanmend does not know the runner that {parser} reads")
        if runner := _OWN_RUNNERS.get(self._repository):
            return runner
        if any(map(_OF_PYTEST.match, self._names)):
            return "pytest"
        owner = self.instance_id.partition("__")[0]
        if not self.repo and (runner := _OWN_RUNNERS.get(f"{owner}/{owner}")):
            return runner
        raise InputError(
            f"spanmend does not know the runner of {self._repository or self.name}. The row names "
            f"no log_parser, and {self.FAIL_TO_PASS[0]!r} is not how pytest names a test"
        )

    def _script(self, runner: TestRunner) -> str:
        patched = commands.patched_paths(self.test_patch)
        if config := self.install_config:
            prepare = [*(config.eval_commands or ()), "export LANG=C.UTF-8 LC_ALL=C.UTF-8"]
            prepare, command = [*prepare, config.install or ""], config.test_cmd.strip()
            tests = [path for path in patched if not path.endswith(_NO_TESTS)]
        else:
            prepare = [commands.default_install(self._repository, str(self.version or ""))]
            command = commands.default_runner(runner, self._repository)
            holders = [name.partition("::")[0] for name in self._names if "::" in name]
            tests = [*dict.fromkeys(holders if runner == "pytest" else ())]
            tests = tests or [path for path in patched if path.endswith(".py")]
        if runner == "django":
            tests = [re.sub(r"^tests/|\.py$", "", path).replace("/", ".") for path in tests]
        return commands.script_of(prepare, command, tests, are_files=runner != "django")
