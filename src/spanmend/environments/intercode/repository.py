"""The git repository at /, by which InterCode tells what a run has changed."""

import shlex

from spanmend.environments.intercode.commands import LARGEST_OUTPUT
from spanmend.environments.intercode.reward import ADDED, Changes
from spanmend.environments.shell.environment import ShellEnvironment
from spanmend.environments.shell.internal_commands import run_internal
from spanmend.environments.shell.live import LiveShell
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.protocol import Machine, Shell

NO_START_STATE = (
    "the case has no InterCode start state. Give InterCode's image with --image, or its file "
    "system, /.gitignore included, with --files; or put start-state/fs_N.tar.gz beside the "
    "results' folder"
)
_SHELL = Shell(workdir="/", env={"PATH": "/usr/bin:/bin", "HOME": "/root"}, timeout=600)

# InterCode cleans before each episode, which removes the empty folders, /tmp among them.
# A state with an index cannot be forked, so the index goes until something needs it.
_COMMIT = """set -e
[ -f .gitignore ] || { echo none; exit; }
git init -q --template=; git add -A
git -c user.name=intercode -c user.email= commit -q --allow-empty -m 'initial commit'
git clean -fdq; git repack -adqn; rm .git/index"""
_RESTORE_INDEX = "[ -e .git/index ] || git read-tree HEAD"


def start_committed(shell: ShellEnvironment) -> LiveShell:
    live = shell.start()
    try:
        if run_internal(live.machine, "committing the start state with git", _COMMIT) == "none\n":
            raise EnvironmentFailure(NO_START_STATE)
    except BaseException:
        live.close()
        raise
    return live


def restore_index(machine: Machine) -> None:
    _output(machine, _RESTORE_INDEX)


def read_changes(machine: Machine) -> Changes | None:
    """InterCode pairs up the words of git's status, so a name with a space can leave it none."""
    words = _output(machine, f"{_RESTORE_INDEX}; git status --short").split()
    try:
        entries = zip(words[::2], words[1::2], strict=True)
        return {(status, path): _digest(machine, status, path) for status, path in entries}
    except ValueError:
        return None


def _digest(machine: Machine, status: str, path: str) -> str:
    """For a path with no dot InterCode calls md5deep, which its image lacks: all are equal."""
    if status not in ADDED or "." not in path:
        return ""
    return _output(machine, shlex.join(["md5sum", *shlex.split(path)]))


def _output(machine: Machine, command: str) -> str:
    """Whatever the exit code: InterCode takes an error message for the answer."""
    seen = machine.run(command, _SHELL, keep=LARGEST_OUTPUT)
    if seen.timed_out or seen.clipped:
        raise EnvironmentFailure(f"`{command}` took too long or printed too much")
    return seen.output
