"""Commands that deal in time, pids or inodes, by their words. A false alarm costs only speed."""

import re

from spanmend.cases.actions import Action, Command

A_WHILE = 0.5
"""In seconds. Programs that compare whole seconds, as Python does for bytecode, may notice it."""

_WAITS = re.compile(r"\bsleep[ (]+(?!0?\.[0-4]\d*(?![\dmhd]))\S")
_READS_THE_AGE_OF_FILES = re.compile(
    r"""\s-(?:[acm]min|newer[aBcm]t)\b
    | \b(?:stat|find)\b[^\n|;]*%[WXYZwxyzACT]
    | \bdate\b[^\n|;]*\s(?:-r|--reference)\b
    | \b(?:get[acm]time|st_[acm]time|[acm]timeMs|rsync)
    | \b(?:tar|zip|unzip)\s+(?:-?[a-z]{0,3}u[a-z]{0,3}\b|[^\n|;]*--(?:update|newer|keep-newer))""",
    re.VERBOSE,
)


_READS_THE_CLOCK = re.compile(r"\s-[acm]min\b|\bdate (?:-u )?\S?\+|EPOCH|\btime\(\)|\bnow\(")
_CARRIES_TIMES = re.compile(
    r"\b(?:mv|ln|tar|unzip|gunzip|rename|copy2)\b"
    r"|\bcp\b[^\n|;]*\s-(?:\w*[ap]|-preserve|-archive)|\btouch\b[^\n|;]*\s-\w*r"
)
_TELLS_A_FORK_APART = re.compile(
    r"""\$\$|\$\{?(?:BASHPID|PPID)|\bgetpid\b
    | \btar\b[^\n|;]*\s(?:-[a-zA-Z]*g\b|--listed-incremental)
    | \b(?:stat|find)\b[^\n|;]*%i|\bst_ino\b""",
    re.VERBOSE,
)


def waits(action: Action) -> bool:
    """For `A_WHILE` or longer, or for a time that its words do not give."""
    return isinstance(action, Command) and bool(_WAITS.search(action.text))


def reads_the_age_of_files(command: str) -> bool:
    """More of it than which file is the newer."""
    return bool(_READS_THE_AGE_OF_FILES.search(command))


def compares_seconds(command: str) -> bool:
    """Say whether it may compare files' times with each other, and not with the present."""
    return reads_the_age_of_files(command) and not _READS_THE_CLOCK.search(command)


def carries_times(command: str) -> bool:
    """Say whether it may put a file in another's place with the time of an earlier write."""
    return bool(_CARRIES_TIMES.search(command))


def tells_a_fork_apart(command: str) -> bool:
    """Say whether it reads what a copy of the files does not keep."""
    return reads_the_age_of_files(command) or bool(_TELLS_A_FORK_APART.search(command))
