"""Each test's result, from a JUnit report or from what a test runner printed."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from xml.etree import ElementTree

from spanmend.cases.case import TestRunner
from spanmend.environments.protocol import TestResult
from spanmend.environments.shell.go_and_rust_output import go_and_rust_runs
from spanmend.environments.shell.javascript_output import by_name, javascript_runs
from spanmend.environments.test_names import listed_names

_Results = Iterator[tuple[str, TestResult]]
_WORDS: dict[str, TestResult] = {
    **dict.fromkeys(("PASSED", "XFAIL", "XPASS", "ok"), "passed"),
    **dict.fromkeys(("FAILED", "ERROR", "FAIL", "F", "E", "failure", "error"), "failed"),
    **dict.fromkeys(("SKIPPED", "skipped", "s", "w"), "skipped"),
}
_WORST_FIRST: tuple[TestResult, ...] = ("failed", "skipped", "passed")
_RAN_FIRST: tuple[TestResult, ...] = ("failed", "passed", "skipped")

START_OF_TESTS = ">>>>> Start Test Output"
"""SWE-bench's scripts print this once they have installed the project."""

COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PYTEST = "PASSED|XFAIL|FAILED|ERROR"
# In the summary, what a test said follows a dash. Its parameters may hold such a dash too.
_IN_THE_SUMMARY = re.compile(
    rf"(?:\[gw\d+\] (?:\[ *\d+%\] )?)?(?P<word>{_PYTEST}|SKIPPED(?! \[)) "
    r"(?P<name>[^\s\[]+\[.*?\]|\S.*?)(?: - .*)?"
)
_IN_THE_PROGRESS = re.compile(
    rf"(?P<name>\S+::.*?)(?: <- \S+)? (?P<word>{_PYTEST}|SKIPPED)(?: +[(\[\d].*)?"
)
_PYTEST_SUMMARY = re.compile(r"=+ short test summary info =+")
_COUNT = r"\d+ [a-z]+(?: [a-z]+)?"
_PYTEST_TOTALS = re.compile(rf"(?:=+ )?({_COUNT}(?:, {_COUNT})*|no tests ran) in [\d.]+ ?s.*")
_LONGEST_LINE = 2000
_BEFORE_A_DOCSTRING = re.compile(r"(?:^|\.\.\. )test\w* \([\w.]+\)(?: [\[(].*[\])])?$")
_UNITTEST_NAME = re.compile(r"(FAIL: |ERROR: |UNEXPECTED SUCCESS: |^|\.\.\. )(\w+) \(([\w.]+)\)")
_UNITTEST_TOTALS = re.compile(r"^Ran (\d+) tests? in [\d.]+s\n\n(?:OK|FAILED|NO TESTS)(.*)", re.M)
_NOT_PASSED = r"(?:skipped|expected failures)=(\d+)"
_FIXTURES = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")


@dataclass(frozen=True)
class TestReport:
    """What a runner said. A file or a class that failed as a whole stands for its tests."""

    results: dict[str, TestResult] = field(default_factory=dict)
    passed: int | None = None
    """How many passed, named or not. None if no runner was recognised."""
    aliases: dict[str, TestResult] = field(default_factory=dict)
    """The results under each name by which `must_pass` may know the tests."""
    messages: dict[str, str] = field(default_factory=dict)
    """What the failing tests said, where that was read along with their names."""

    def not_passed(self, names: Iterable[str], may_skip: Iterable[str] = ()) -> list[str]:
        known = self.results | self.aliases
        skipped = {name for name in may_skip if known.get(name) == "skipped"}
        return [name for name in names if known.get(name) != "passed" and name not in skipped]


def read_junit(report: str) -> TestReport:
    """Raises ElementTree.ParseError."""
    full: list[tuple[str, TestResult]] = []
    short: list[tuple[str, TestResult]] = []
    for test in ElementTree.fromstring(report).iter("testcase"):
        result = _WORDS[next((part.tag for part in test if part.tag in _WORDS), "ok")]
        name, group = test.get("name", ""), test.get("classname", "")
        full.append((f"{group}.{name}" if group and group != name else name, result))
        short.append((name, result))
    return _counted(full, short)


def read_runner(runner: TestRunner, output: str) -> TestReport:
    """Read a named runner's output, under the names that SWE-bench gives its tests.

    Several tests may share such a name. It has passed if one of them passed and none failed.
    """
    read = {"pytest": _pytest, "django": _django, "sympy": _sympy}[runner]
    text = COLOUR.sub("", output.split(START_OF_TESTS, 1)[-1])
    lines = [line.strip() for line in text.split("\n")]
    listed = results = list(read(lines))
    if runner == "pytest":
        listed = [(alias, result) for name, result in results for alias in listed_names(name)]
        results = list(read(_with_xfails_skipped(lines)))
    return replace(_counted(results, []), aliases=_merged(listed, _RAN_FIRST))


def read_output(output: str, workdir: str = "") -> TestReport:
    """Find a known runner's results in any check's output. A runner that did not get as far as its
    totals has shown nothing. Files in `workdir` are named relative to it."""
    text = "\n".join(line[:_LONGEST_LINE] for line in COLOUR.sub("", output).split("\n"))
    return _plain_pytest(text) or _plain_unittest(text) or _plain_nested(text, workdir)


def _plain_nested(text: str, workdir: str) -> TestReport:
    text = text.replace("\r\n", "\n") + "\n"
    if not (runs := [*javascript_runs(text, workdir), *go_and_rust_runs(text)]):
        return TestReport()
    tests = by_name(test for named, _ in runs for test in named)
    passed = sum(count for _, count in runs)
    said = {name: test.said for name, test in tests.items() if test.said}
    return TestReport({name: test.result for name, test in tests.items()}, passed, messages=said)


def _counted(
    results: list[tuple[str, TestResult]], aliases: list[tuple[str, TestResult]]
) -> TestReport:
    merged = _merged(results)
    return TestReport(merged, [*merged.values()].count("passed"), _merged(results + aliases))


def _merged(
    results: Iterable[tuple[str, TestResult]], order: tuple[TestResult, ...] = _WORST_FIRST
) -> dict[str, TestResult]:
    """Where tests share a name, the result that comes first in `order` counts."""
    merged: dict[str, TestResult] = {}
    for name, result in results:
        merged[name] = min(result, merged.get(name, result), key=order.index)
    return merged


def _plain_pytest(text: str) -> TestReport | None:
    runs: list[tuple[list[str], int]] = []
    named: list[str] = []
    in_summary = False
    for line in map(str.strip, text.split("\n")):
        if totals := _PYTEST_TOTALS.fullmatch(line):
            counts = re.findall(r"(\d+) (?:passed|xpassed)", totals[1])
            if re.search("passed|failed|error|skipped|deselected|no tests", totals[1]):
                runs.append((named, sum(map(int, counts))))
                named, in_summary = [], False
        elif in_summary or re.match(r"\S+::\S", line):
            named.append(line)
        else:
            in_summary = bool(_PYTEST_SUMMARY.fullmatch(line))
    if not runs:
        return None
    if re.search(r"^-+ Captured ", text, re.M):  # a test may itself have run pytest
        runs = runs[-1:]
    results = _merged(_pytest(_with_xfails_skipped(line for lines, _ in runs for line in lines)))
    return TestReport(results, sum(passed for _, passed in runs))


def _with_xfails_skipped(lines: Iterable[str]) -> Iterator[str]:
    """A test that is expected to fail has not passed, though SWE-bench's lists count it so."""
    return (re.sub(r"\bXFAIL\b", "SKIPPED", line) for line in lines)


def _plain_unittest(text: str) -> TestReport | None:
    """Without -v it names only the tests that failed."""
    if not (runs := _UNITTEST_TOTALS.findall(text)):
        return None
    results: list[tuple[str, TestResult]] = []
    fixtures = set()
    for line in text.split("\n"):
        for found in _UNITTEST_NAME.finditer(line):
            heading, method, group = found.groups()
            name = f"{group.removesuffix(f'.{method}')}.{method}"
            if method in _FIXTURES or "_FailedTest" in group:
                name = group if method in _FIXTURES else method
                fixtures |= {name} if method in _FIXTURES else set()
            if heading.endswith(": "):
                results.append((name, "failed"))
            elif method.startswith("test"):
                results.append((name, "passed"))
        if results and re.search(r"\.\.\. (skipped|expected failure)\b", line):
            results.append((results[-1][0], "skipped"))
    merged = _merged(results)
    failed = sum(result == "failed" for name, result in merged.items() if name not in fixtures)
    skipped = sum(int(n) for _, rest in runs for n in re.findall(_NOT_PASSED, rest))
    return TestReport(merged, max(0, sum(int(ran) for ran, _ in runs) - failed - skipped))


def _pytest(lines: Iterable[str]) -> _Results:
    for line in lines:
        if found := _IN_THE_SUMMARY.fullmatch(line) or _IN_THE_PROGRESS.fullmatch(line):
            yield found["name"], _WORDS[found["word"]]


def _django(lines: Iterable[str]) -> _Results:
    """What a test prints comes between its name and its result.

    A test with a docstring goes by its first line, which follows the method's name.
    """
    waiting, in_a_failure = "", False
    for line in lines:
        if in_a_failure and line.strip("-"):
            yield line, "failed"
        if failure := re.match(r"(?:FAIL|ERROR): (\w+ \([\w.]+\))", line):
            yield failure[1], "failed"
        in_a_failure = bool(failure)
        if failure or _BEFORE_A_DOCSTRING.search(line):
            waiting = ""
            continue
        if line.endswith(" ... ok"):  # the name itself may hold dots
            yield line.removesuffix(" ... ok"), "passed"
        # A test whose subtests failed has no result, and the next one begins on its line.
        line = re.sub(r"^.* \.\.\. (?=\w+ \([\w.]+\) \.\.\.)", "", line)
        name, dots, rest = line.partition(" ...")
        if dots and (not waiting or re.match(r"\w+ \([\w.]+\)", name) or rest.strip() == "ok"):
            waiting, line = name, rest.strip()
        if waiting and re.fullmatch(r"ok|FAIL|ERROR|skipped\b.*|expected failure", line):
            if line != "expected failure":  # SWE-bench takes it for neither a pass nor a skip
                yield waiting, _WORDS.get(line, "skipped")
            waiting = ""


def _sympy(lines: Iterable[str]) -> _Results:
    for line in lines:
        if found := re.fullmatch(r"(test_\w+) (?:.* )?(ok|[FEsw])(?: +\[(?:OK|FAIL)\])?", line):
            yield found[1], _WORDS[found[2]]
        elif found := re.fullmatch(r"(?:_+ )?\S+\.py:(test_\w+)(?: _+)?", line):
            yield found[1], "failed"  # what it printed may have looked like a result
