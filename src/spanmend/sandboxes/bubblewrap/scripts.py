"""The bash that runs inside a machine. Any root file system with bash, env and setsid will do.

The driver is pid 1, so no command can kill it, and the machine ends when its input closes. It runs
one job at a time. A job is a file in the control folder, and writes its output to a named pipe
there. Reports come back as lines of `JOB EVENT NUMBER` on another pipe.
"""

from shlex import join, quote

from spanmend.sandboxes.bubblewrap.launch import CONTROL
from spanmend.sandboxes.protocol import Shell

# The kernel refuses a single argument of 128 KiB.
_LONGEST_ARGUMENT = 120_000
_REPORT = f">{CONTROL}/reports"

DRIVER = f"""
trap : INT; umask 022; exec >/dev/null 2>&1
echo 0 exit 0 {_REPORT}
while read -r job; do
    ( . {CONTROL}/$job.job ) </dev/null
    echo $job exit $? {_REPORT}
done
"""


def fresh_job(number: int, command: str, shell: Shell, *, has_stdin: bool) -> str:
    if len(command.encode()) > _LONGEST_ARGUMENT:
        command = f'eval "$(<{CONTROL}/{number}.command)"'
    stdin = f"<{CONTROL}/{number}.in" if has_stdin else ""
    streams = f"{stdin} >{CONTROL}/{number}.out 2>{CONTROL}/{number}.err"
    return f"exec {streams}\n{_become_bash(command, shell)}"


def lasting_shell_job(number: int, shell: Shell) -> str:
    """Starts the lasting shell, which reports its pid and each step's exit code by itself.

    When it ends, a watcher reports its exit code and then a pid of 0. On USR1 it drops a step that
    timed out by replacing itself, which keeps its folder, exported variables and earlier jobs.
    """
    # One line, since bash puts line numbers in its errors. The `for` absorbs a stray `break`,
    # `__return` gives a step the last one's `$?`, and with `&& :` only the step can trip `set -e`.
    loop = (
        """trap 'exec /usr/bin/bash -c "$BASH_EXECUTION_STRING" bash &>/dev/null' USR1; """
        f'__return() {{ return "$1"; }}; __status=0; builtin echo {number} shell "$$" {_REPORT}; '
        f"while IFS= builtin read -r __job <{CONTROL}/steps; do "
        f'__command=$(<"{CONTROL}/$__job.command"); '
        'for __once in 1; do __return "$__status" && :; builtin eval "$__command" '
        f'</dev/null >"{CONTROL}/$__job.out" 2>"{CONTROL}/$__job.err" && :; done; '
        f'__status=$?; builtin echo "$__job" exit "$__status" {_REPORT}; '
        "done"
    )
    watcher = f"echo {number} ended $? {_REPORT}; echo {number} shell 0 {_REPORT}"
    # Without job control, a background job would start with SIGINT ignored.
    return f"set -m; {{ ( {_become_bash(loop, shell)} ); {watcher}; }} &"


def _become_bash(command: str, shell: Shell) -> str:
    variables = [f"{name}={value}" for name, value in shell.env.items()]
    # In a session of its own, so that a command's `kill 0` stays within it.
    argv = ["/usr/bin/setsid", "/usr/bin/env", "-i", *variables]
    argv += ["/usr/bin/bash", "-c", command, "bash"]
    missing = quote(f"bash: cannot enter {shell.workdir}")
    enter = f"cd {quote(shell.workdir)} 2>/dev/null || {{ echo {missing}; exit 126; }}"
    return f"{enter}\nexec {join(argv)}"
