"""A SWE-bench instance, as a check and a reference."""

import json
import re
from shlex import join
from typing import Any

from pydantic import Field, field_validator

from spanmend.cases.case import Case, Check, TestRunner
from spanmend.importers.benchmarks.swebench_runs import WORKDIR
from spanmend.importers.protocol import Part

_TIMEOUT = 1800
_ACTIVATE = "[ ! -d /opt/miniconda3/envs/testbed ] || . /opt/miniconda3/bin/activate testbed"
_PYTEST = "python -m pytest -rA -p no:cacheprovider"
# SWE-bench took some names from the runs inside pytest's own tests: marks of progress, and tests in
# temporary files. Given one file that does not exist, pytest runs nothing.
_PROGRESS = re.compile(r"\[(?:\d+%\])?")
_EXISTING = 'for file; do shift; [ ! -e "$file" ] || set -- "$@" "$file"; done'
_RUNNERS: dict[str, tuple[TestRunner, str]] = {
    "django": (
        "django",
        "LC_ALL=C.UTF-8 PYTHONIOENCODING=utf8 python tests/runtests.py --verbosity 2 "
        "--settings=test_sqlite --parallel 1",
    ),
    "sympy": (
        "sympy",
        "PYTHONWARNINGS=ignore::UserWarning,ignore::SyntaxWarning python bin/test -C --verbose",
    ),
    # Old versions of astropy bring a pytest that has no -rA.
    "astropy": ("pytest", f"{_PYTEST} -vv -o console_output_style=classic --tb=no"),
}


class Instance(Part):
    instance_id: str = Field(min_length=1)
    problem_statement: str | None = None
    patch: str
    test_patch: str
    FAIL_TO_PASS: list[str] = Field(min_length=1)
    PASS_TO_PASS: list[str]

    @field_validator("FAIL_TO_PASS", "PASS_TO_PASS", mode="before")
    @classmethod
    def _list_in_text(cls, value: Any) -> Any:
        return json.loads(value) if isinstance(value, str) else value

    @property
    def name(self) -> str:
        return self.instance_id

    def complete(self, case: Case) -> Case:
        runner, command = _RUNNERS.get(self.instance_id.partition("__")[0], ("pytest", _PYTEST))
        tests = join(self._tests(runner))
        run = f'set -- {tests}\n{_EXISTING}\n{command} "$@"'
        names = (*self.FAIL_TO_PASS, *self.PASS_TO_PASS)
        check = Check(
            command=f"{_ACTIVATE}\n{run if runner == 'pytest' else f'{command} {tests}'}",
            patch=self.test_patch or None,
            runner=runner,
            must_pass=tuple(name for name in names if not _PROGRESS.fullmatch(name)),
            solved_by_reference=bool(self.patch.strip()),
            timeout=_TIMEOUT,
        )
        task = case.task or self.problem_statement
        given = {"check": check, "reference": (), "reference_patch": self.patch, "task": task}
        workdir = getattr(case.environment, "workdir", None) or WORKDIR
        return Case.model_validate(dict(case) | given).with_environment(workdir=workdir)

    def _tests(self, runner: TestRunner) -> list[str]:
        """The files that hold the named tests, or else those that the test patch touches."""
        if runner == "pytest":
            names = (*self.FAIL_TO_PASS, *self.PASS_TO_PASS)
            if files := [name.partition("::")[0] for name in names if "::" in name]:
                return list(dict.fromkeys(files))
        files = re.findall(r"^\+\+\+ b/(.*\.py)\s*$", self.test_patch, re.MULTILINE)
        if runner == "django":
            return [file[:-3].removeprefix("tests/").replace("/", ".") for file in files]
        return files
