"""The bash that runs inside a machine. Any root file system with bash, env and setsid will do.

Pid 1 is a driver, which no command can kill, and the machine ends when its input closes. A job is a
file in the control folder, and writes its output to a named pipe there. Reports come back as lines
of `JOB EVENT NUMBER`, behind a mark that is in no command line.
"""

import re
from shlex import join, quote

from spanmend.sandboxes.protocol import DRIVER_PATH, Shell

CONTROL = "/dev/.spanmend"
"""Where a machine sees its control folder. /dev is no part of a snapshot, so it leaves no trace."""
PROGRAMS = {
    f"{folder}/{name}"
    for folder in ("/bin", "/usr/bin", "/usr/local/bin", "/usr/sbin", "/usr/local/sbin")
    for name in (
        "bash",
        "sh",
        "env",
        "setsid",
        "cat",
        "head",
        "rm",
        "tar",
        "find",
        "xargs",
        "sha256sum",
    )
}
"""Those with which states are read and checks are guarded. In an image, steps can write to them."""
REPORT_MARK = b"\1\2\3\4"
REPORT = re.compile(REPORT_MARK + rb"(\d{1,9} \w{1,9}) (\d{1,9})\n")
# The kernel refuses a single argument of 128 KiB.
_LONGEST_ARGUMENT = 120_000

# Programs are looked up once, before a step can put others in their way.
DRIVER_START = f"""
trap : INT; umask 022; PATH={DRIVER_PATH}
hash bash env setsid
__bash=${{BASH_CMDS[bash]}} __env=${{BASH_CMDS[env]}} __setsid=${{BASH_CMDS[setsid]}}
"""


def report(words: str, to: str = f">{CONTROL}/reports") -> str:
    return f"builtin printf '\\1\\2\\3\\4%s\\n' \"{words}\" {to}"


def fresh_job(number: int, command: str, shell: Shell, *, has_stdin: bool) -> str:
    """The driver sets `__own_group` to what keeps a command's `kill 0` within that command."""
    if len(command.encode()) > _LONGEST_ARGUMENT:
        command = f'eval "$(<{CONTROL}/{number}.command)"'
    stdin = f"<{CONTROL}/{number}.in" if has_stdin else ""
    streams = f"{stdin} >{CONTROL}/{number}.out 2>{CONTROL}/{number}.err"
    return f"exec {streams}\n{_become_bash(command, shell, '$__own_group')}"


def lasting_shell_job(number: int, shell: Shell) -> str:
    """Starts the lasting shell, which reports its pid and each step's exit code by itself.

    When it ends, a watcher reports its exit code and then a pid of 0. On USR1 it drops a step that
    timed out by replacing itself, which keeps its folder, exported variables and earlier jobs.
    """
    # One line, since bash puts line numbers in its errors. The `for` absorbs a stray `break`,
    # `__return` gives a step the last one's `$?`, and with `&& :` only the step can trip `set -e`.
    loop = (
        """trap 'exec "$BASH" -c "$BASH_EXECUTION_STRING" bash &>/dev/null' USR1; """
        f'__return() {{ return "$1"; }}; __status=0; {report(f"{number} shell $$")}; '
        f"while IFS= builtin read -r __job <{CONTROL}/steps; do "
        f'__command=$(<"{CONTROL}/$__job.command"); '
        'for __once in 1; do __return "$__status" && :; builtin eval "$__command" '
        f'</dev/null >"{CONTROL}/$__job.out" 2>"{CONTROL}/$__job.err" && :; done; '
        f"__status=$?; {report('$__job exit $__status')}; "
        "done"
    )
    watcher = f"{report(f'{number} ended $?')}; {report(f'{number} shell 0')}"
    # Without job control, a background job would start with SIGINT ignored.
    return f"set -m; {{ ( {_become_bash(loop, shell, '$__setsid')} ); {watcher}; }} &"


def _become_bash(command: str, shell: Shell, launcher: str) -> str:
    variables = join(f"{name}={value}" for name, value in shell.env.items())
    arguments = join(["-lc" if shell.login else "-c", command, "bash"])
    missing = quote(f"bash: cannot enter {shell.workdir}")
    enter = f"cd {quote(shell.workdir)} 2>/dev/null || {{ echo {missing}; exit 126; }}"
    return f"{enter}\nexec {launcher} $__env -i {variables} $__bash {arguments}"
