"""What a step's output shows of why it went otherwise than in the recording."""

import re

from spanmend.cases.actions import Observation
from spanmend.cases.case import Step

_NOT_FOUND = 127
_NO_PROGRAM = re.compile(
    r"""([^\s:]+):\ command\ not\ found$
    | ^\S*sh:\ (?:\d+:\ )?([^\s:]+):\ not\ found$
    | \benv:\ \W?([\w.+-]+)\W?:\ No\ such\ file""",
    re.MULTILINE | re.VERBOSE,
)
_NO_MODULE = re.compile(r"(?:No module named|Cannot find module) '?([\w@/.-]+)")
_OTHER_CAUSES = {
    "the sandbox has no network; see --allow-network": re.compile(
        "Could not resolve|Temporary failure in name resolution|Network is unreachable"
    ),
    "the sandbox does not let it write there; see --image": re.compile("Read-only file system"),
    "the start state lacks a file; see --files and --workdir, or --mount": re.compile(
        "No such file or dir"
    ),
}


def newly_missing(recorded: Step, seen: Observation) -> str | None:
    """Name a program or module that the step cannot find, and that it found when it was recorded.

    A pipe or a later command may hide that from the exit code. With no recorded output, it counts
    for a program only, and only if the step had succeeded or now exits 127.
    """
    if recorded.output is not None:
        missing = _missing(seen.output, _NO_PROGRAM, _NO_MODULE)
        return next((name for name in missing if name not in _missing_in(recorded.output)), None)
    is_new = recorded.exit_code == 0 or (
        seen.exit_code == _NOT_FOUND and recorded.exit_code not in (None, _NOT_FOUND)
    )
    return next(iter(_missing(seen.output, _NO_PROGRAM)), None) if is_new else None


def new_trouble(recorded: Step, seen: Observation) -> str | None:
    """Name a sign of the sandbox's limits that the output shows, and the recorded one does not."""
    for cause, sign in _OTHER_CAUSES.items():
        if sign.search(seen.output) and not sign.search(recorded.output or ""):
            return cause
    return None


def likely_cause(recorded: Step, seen: Observation) -> str | None:
    before = recorded.output or ""
    if new := [name for name in _missing_in(seen.output) if name not in _missing_in(before)]:
        return f"the sandbox lacks {new[0]}; see --image and --mount"
    if seen.timed_out:
        return "it needs more than the case's `timeout`, or waits for something that is not there"
    return new_trouble(recorded, seen)


def _missing_in(output: str) -> list[str]:
    return _missing(output, _NO_PROGRAM, _NO_MODULE)


def _missing(output: str, *patterns: re.Pattern[str]) -> list[str]:
    if not re.search("not found|No such file|No module named|Cannot find module", output):
        return []
    lines = "\n".join(line[-300:] for line in output.split("\n"))  # so that no search is quadratic
    return [found[found.lastindex or 0] for each in patterns for found in each.finditer(lines)]
