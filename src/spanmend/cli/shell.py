"""A shell of the user's own, in the sandbox as it was just before a step."""

import sys
from contextlib import closing
from dataclasses import replace

from spanmend.cases.actions import Observation
from spanmend.cases.case import MAX_TIMEOUT, Case
from spanmend.environments.shell.environment import ShellEnvironment
from spanmend.environments.shell.live import LiveShell
from spanmend.environments.shell.spec import ShellSpec
from spanmend.errors import InputError
from spanmend.execution.opening import open_case
from spanmend.redaction.environment import RedactingEnvironment, RedactingLive
from spanmend.redaction.supplied import redactor_for
from spanmend.settings.common import CheckSettings, SandboxSettings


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
    options = CheckSettings().execution_options(grants)
    with (
        open_case(case, options, redactor_for(case, grants)) as replayer,
        closing(replayer.start()) as position,
    ):
        replayer.play(position, case.actions[: before_step - 1], judge=False)
        assert isinstance(replayer.environment, RedactingEnvironment)
        assert isinstance(position.live, RedactingLive)
        environment, live = replayer.environment.inner, position.live.inner
        assert isinstance(environment, ShellEnvironment) and isinstance(live, LiveShell)
        shell = replace(environment.shell, timeout=MAX_TIMEOUT)
        if not sys.stdin.isatty():
            return live.machine.run(sys.stdin.read(), shell)
        live.machine.interact(shell)
        return None
