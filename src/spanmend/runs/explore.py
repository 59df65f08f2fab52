"""A shell of the user's own, in the sandbox as it was just before a step."""

import sys
from contextlib import closing
from dataclasses import replace

from spanmend.cases.actions import Observation
from spanmend.cases.case import MAX_TIMEOUT, Case
from spanmend.environments.shell.environment import ShellEnvironment
from spanmend.environments.shell.spec import ShellSpec
from spanmend.errors import InputError
from spanmend.redaction.redactor import needs_a_file
from spanmend.redaction.withholding import ask_for, lacking, with_its_files
from spanmend.runs.settings import SandboxSettings
from spanmend.runs.supplied import redactor_for


def open_shell(case: Case, before_step: int, grants: SandboxSettings) -> Observation | None:
    """On a terminal it is interactive. Otherwise it runs standard input, and returns the result."""
    if not isinstance(case.environment, ShellSpec):
        raise InputError(
            f"--shell needs a shell case, and {case.id} is a {case.environment.kind} case"
        )
    if not case.re_executable:
        raise InputError(f"a secret was taken out of {case.id}, so it cannot be run again")
    if not 1 <= before_step <= (last := len(case.steps) + 1):
        raise InputError(f"--shell takes a step from 1 to {last}; {last} is the end state")
    redactor = redactor_for(case, grants)
    restored = redactor.restore_case(case)
    if (files := lacking(case, redactor)) and needs_a_file(restored):
        raise InputError(f"its steps use a secret of {ask_for(files)}")
    with (
        with_its_files(restored, redactor.files) as whole,
        closing(_opened(whole, grants)) as environment,
        closing(environment.start()) as live,
    ):
        for action in whole.actions[: before_step - 1]:
            live.step(action)
        shell = replace(environment.shell, timeout=MAX_TIMEOUT)
        if not sys.stdin.isatty():
            return live.machine.run(sys.stdin.read(), shell)
        live.machine.interact(shell)
        return None


def _opened(case: Case, grants: SandboxSettings) -> ShellEnvironment:
    assert isinstance(case.environment, ShellSpec)
    return ShellEnvironment(case, case.environment, grants.sandbox_options())
