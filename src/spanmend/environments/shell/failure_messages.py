"""What each failing test said, from a JUnit report or from a runner's output."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from xml.etree import ElementTree

from spanmend.environments.shell.runner_output import COLOUR
from spanmend.environments.test_names import short_name

_MOST_TESTS, _MOST_LINES, _LONGEST_LINE = 20, 6, 300
# pytest and sympy put a test's name between underscores, and unittest after a word.
_HEADING = re.compile(r"^(?:_+ ([^_\s].{0,999}) _+|(?:FAIL|ERROR): (.+))$", re.MULTILINE)
_END = re.compile(r"^(?:={5,}|-+ Captured |-{70}\nRan |[= ]*tests finished:)", re.MULTILINE)
_FRAME = re.compile(r'^ *File ".*", line \d+.*\n', re.MULTILINE)


def failure_messages(
    report: str, output: str, failed: Sequence[str], known: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Give a few lines for each of the first tests that failed, where they can be found.

    `known` holds what was already read along with the tests' names.
    """
    if not failed:
        return {}
    said = [*_in_junit(report), *_in_output(COLOUR.sub("", output))]
    found = {}
    for test in failed[:_MOST_TESTS]:
        if known and test in known:
            found[test] = _shortened(known[test])
            continue
        parameters = "".join(test.partition("[")[1:])
        named = re.compile(rf"(?<!\w){re.escape(short_name(test))}(?!\w)")
        own = [(heading, text) for heading, text in said if text and named.search(heading)]
        if own := sorted(own, key=lambda each: parameters not in each[0]):
            found[test] = _shortened(own[0][1])
    return found


def _in_junit(report: str) -> Iterator[tuple[str, str]]:
    with suppress(ElementTree.ParseError):
        for test in ElementTree.fromstring(report).iter("testcase"):
            for part in (each for each in test if each.tag in ("failure", "error")):
                yield test.get("name", ""), (part.get("message") or part.text or "").strip()


def _in_output(output: str) -> Iterator[tuple[str, str]]:
    _, *parts = _HEADING.split(output)
    for underscored, worded, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        lines = _last_words(_END.split(body, maxsplit=1)[0]).split("\n")
        yield (
            underscored or worded,
            "\n".join(each.strip() for each in lines if each.strip(" ^~_-")),
        )


def _last_words(traceback: str) -> str:
    """Give the line that raised, and the exception. pytest marks them with > and with E."""
    if marked := re.findall(r"^[>E] .*", traceback, re.MULTILINE):
        raised = max((n for n, line in enumerate(marked) if line[0] == ">"), default=0)
        return "\n".join(line[1:] for line in marked[raised:])
    _, *after_frames = _FRAME.split(traceback)
    return after_frames[-1] if after_frames else ""


def _shortened(text: str) -> str:
    """It is cut only between words, since a part of a secret would not be recognised."""
    return "\n".join(
        line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE].rpartition(' ')[0]} ..."
        for line in text.split("\n")[:_MOST_LINES]
    )
