"""The ways in which two equal shell runs print differently.

Each pattern is narrow on purpose: a bare date or number may be the very result in question.
"""

import re
from collections.abc import Callable
from functools import partial

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DAY = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?"
_ZONE = r"(?:Z| ?[+-]\d\d:?\d\d| [A-Z]{2,3}T\b| UTC\b)?"
_TIMES = (
    rf"\b\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}{_ZONE}",  # ISO 8601
    rf"\b{_DAY} {_MONTH} {{1,2}}\d\d? {_CLOCK}(?: [AP]M)?{_ZONE} \d{{4}}{_ZONE}",  # date, git log
    rf"\b{_DAY},? \d\d? {_MONTH} \d{{4}} {_CLOCK}(?: [AP]M)?{_ZONE}",  # HTTP
    rf"\b\d\d/{_MONTH}/\d{{4}}[: ]{_CLOCK}{_ZONE}",  # access logs
    rf"\b{_MONTH} {{1,2}}\d\d? {_CLOCK}",  # ls -l, syslog
    r"(?<![\w:])\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?(?![\w:])",
)
_DURATIONS = (
    r"(?<![\w.])(?:\d+h ?)?(?:\d+m ?)?\d+(?:\.\d+)?(?:[mµun]?s| ?(?:[mµ]s|secs?|seconds?))\b",
    r"(?<![\w.])\d+\.\d+ s\b",
)
_TEMPORARY_PATHS = (
    r"/tmp/tmp\.?\w{6,}",  # mktemp and Python's tempfile
    r"/tmp/pytest-of-[\w.-]+/pytest-\d+",
    r"/tmp/pip-[a-z-]+-\w{8}",
    r"/tmp/cc\w{6}\.\w+",
)


def _masking(mask: str, *patterns: str) -> Callable[[str], str]:
    return partial(re.compile("|".join(patterns), re.MULTILINE).sub, mask)


def _trim(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.split("\n")).rstrip()


NORMALISERS = {
    "line_ends": _trim,
    "shell_name": _masking("bash: ", r"^(?:/usr)?(?:/bin/)?bash: (?:-c: |eval: )?(?:line \d+: )?"),
    "times": _masking("<time>", *_TIMES),
    "durations": _masking("<duration>", *_DURATIONS),
    "addresses": _masking("<address>", r"\b0x[0-9a-fA-F]{9,16}\b", r"(?<= at )0x[0-9a-fA-F]+\b"),
    "temporary_paths": _masking("<temporary>", *_TEMPORARY_PATHS),
}
