"""Each test's result, from what Node's own runner, Jest, Vitest or Mocha printed.

A test's name is its file, its suites and its title. Node and Mocha do not print the file of a test
that passed, so the runner's name stands in for it. A test may print anything, so each reader relies
on the layout around a line, and on the totals.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from spanmend.environments.protocol import TestResult
from spanmend.environments.test_names import NESTED, is_a_script

_MARKS: dict[str, TestResult] = {
    **dict.fromkeys("✔✓√▶", "passed"),
    **dict.fromkeys("✖✕\u00d7", "failed"),
    **dict.fromkeys("\ufe63⚠○✎↓□-", "skipped"),
}
_NODE_TOTALS = re.compile(
    r"[#\u2139] tests \d+\n(?:. suites \d+\n)?. pass (\d+)\n. fail \d+\n. cancelled \d+\n"
)
_TAP_RESULT = re.compile(r"( *)(ok|not ok) \d+ - (.*?)( # (?:SKIP|TODO)\b.*)?")
_TAP_ERROR = re.compile(r"^error: (?:[|>]-?\n((?: .*\n|\n)*)|.(.*).$)", re.M)
_SPEC_MARK = re.compile("([✔✖\ufe63⚠▶]) ")
_SPEC_TIME = re.compile(r" \([\d.]+ms\)( # .*)?$")
_SPEC_FAILURE = re.compile(r"^test at .*\n✖ (.*)\n((?: .*\n|\n)*)", re.M)
_JEST_TOTALS = re.compile(r"^Test Suites: (.*) total\nTests: (.*total)\nSnapshots: ", re.M)
_JEST_FILE = re.compile(r"^ ?(PASS|FAIL)  ?(\S.*?\.\w+)(?: \([\d.]+ .*\))?\n", re.M)
_JEST_FAILURE = re.compile(r"^  ● (.+)\n\n(?!    console\.\w+\b)((?:    .*\n|\n)*)", re.M)
_JEST_TEST = re.compile(r"([✓√✕\u00d7]|○ skipped|✎ todo) (.*?)(?: \([\d.]+ m?s\))?")
_VITEST_TOTALS = re.compile(
    r"^ Test Files  (.*)\n {6}Tests  (.*)\n(?:.*Errors .*\n){0,2} {3}Start at ", re.M
)
_VITEST_FAILURES = re.compile(r"^⎯+ Failed (?:Suites|Tests) \d+ ⎯+$", re.M)
_VITEST_FAILURE = re.compile(r"\n*((?: FAIL  .*\n)+)((?s:.*))")
_VITEST_TEST = re.compile(r"^ ([✓\u00d7↓□]) (\S.* > .*)$", re.M)
_VITEST_NOTES = re.compile(r"(?: \d+ms)?(?: \((?:retry|repeat) x\d+\))*(?: \d+ MB heap used)?$")
_MOCHA_TOTALS = re.compile(
    r"\n\n  (\d+) passing \(\d+\w+\)\n(?:  \d+ pending\n)?(?:  (\d+) failing\n)?"
)
_MOCHA_TEST = re.compile(r"(?:([✔✓√-])|\d+\)) (.*?)(?: \(\d+ms\))?")
_MOCHA_HOOK = re.compile(r'"(?:before|after) (?:all|each)" hook\b')
_FRAME = re.compile(r"at .*(?::\d+\)?|<anonymous>\))(?: \{)?$|\u276f |(?:> )?\d+ ?\|")


@dataclass(frozen=True)
class Test:
    """A test, or a file or a suite that failed as a whole."""

    path: tuple[str, ...]
    result: TestResult
    said: str = ""


Run = tuple[list[Test], int]
"""The tests that a run named, and how many passed, named or not."""


def javascript_runs(text: str, workdir: str) -> list[Run]:
    """Give the runs that reached their totals."""
    return [*_node(text, workdir), *_jest(text), *_vitest(text), *_mocha(text)]


def by_name(tests: Iterable[Test]) -> dict[str, Test]:
    """Name the tests. Those with the same path are ranked, with the ones that passed first.

    So the one marked `(#2)` passes whenever two of them do, in whatever order they ran.
    """
    named, seen = {}, Counter[tuple[str, ...]]()
    for test in sorted(tests, key=lambda each: ("passed", "failed", "skipped").index(each.result)):
        seen[test.path] += 1
        rank = f" (#{seen[test.path]})" if seen[test.path] > 1 else ""
        named[NESTED.join(test.path) + rank] = replace(test, said=_before_the_stack(test.said))
    return named


def _before_the_stack(said: str) -> str:
    lines = [line.strip() for line in said.split("\n") if line.strip()]
    return "\n".join(lines[: next((n for n, x in enumerate(lines) if _FRAME.match(x)), None)])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _runs(totals: re.Pattern[str], text: str) -> Iterator[tuple[str, re.Match[str], str]]:
    """Give what came before each run's totals, the totals, and what came after them."""
    found = [*totals.finditer(text)]
    for n, each in enumerate(found):
        end = found[n + 1].start() if n + 1 < len(found) else None
        yield text[found[n - 1].end() if n else 0 : each.start()], each, text[each.end() : end]


def _node(text: str, workdir: str) -> Iterator[Run]:
    for before, totals, after in _runs(_NODE_TOTALS, text):
        tests = []
        for test in _nested(_tap(before) if totals[0][0] == "#" else _spec(before, after)):
            file = test.path[0]
            if len(test.path) == 1 and is_a_script(file) and re.search("/|test", file):
                tests.append(replace(test, path=(file.removeprefix(f"{workdir.rstrip('/')}/"),)))
            else:
                tests.append(replace(test, path=("node", *test.path)))
        # Node also counts a test that only holds others.
        yield tests, min(int(totals[1]), sum(test.result == "passed" for test in tests))


def _nested(results: Iterable[tuple[int, Test]]) -> list[Test]:
    """Node reports a suite after its tests, and less indented. It is kept only for a failure that
    is its own, as of a hook."""
    done: list[tuple[int, list[Test]]] = []
    for indent, test in results:
        groups = []
        while done and done[-1][0] > indent:
            groups.append(done.pop()[1])
        inside = [replace(t, path=test.path + t.path) for group in groups[::-1] for t in group]
        is_its_own = test.result == "failed" and all(t.result != "failed" for t in inside)
        done.append((indent, [*inside, test] if is_its_own or not inside else inside))
    return [test for _, group in done for test in group]


def _tap(text: str) -> Iterator[tuple[int, Test]]:
    """A result is followed by a block of YAML, which may quote anything."""
    lines, n = text.split("\n"), 0
    while (n := n + 1) < len(lines):
        found = _TAP_RESULT.fullmatch(lines[n - 1])
        if not found or lines[n] != f"{found[1]}  ---":
            continue
        start, indent = n, len(found[1])
        while n < len(lines) and lines[n] != f"{found[1]}  ...":
            n += 1
        block = "".join(f"{line[indent + 2 :]}\n" for line in lines[start:n])
        result: TestResult = "skipped" if found[4] else "passed" if found[2] == "ok" else "failed"
        if result == "passed" and "\ntype: 'suite'\n" in block and ".." not in lines[start - 2]:
            result = "skipped"  # it holds no test
        said = (error[1] or error[2] or "") if (error := _TAP_ERROR.search(block)) else ""
        yield indent, Test((re.sub(r"\\([\\#])", r"\1", found[3]),), result, said)


def _spec(text: str, summary: str) -> Iterator[tuple[int, Test]]:
    """A failure counts only if it closes a suite, or if the summary repeats it with its time."""
    said = dict(_SPEC_FAILURE.findall(summary))
    opened: set[tuple[int, str]] = set()
    last = None
    for line in text.split("\n"):
        if not (mark := _SPEC_MARK.search(line)):  # a test's own output may lack a newline
            continue
        indent, rest = _indent(line[: mark.start()][::-1]), line[mark.end() :]
        time = _SPEC_TIME.search(rest)
        title = rest[: time.start()] if time else rest
        result = "skipped" if time and time[1] else _MARKS[mark[1]]
        if mark[1] == "▶" and not time:
            opened.add(last := (indent, title))
        elif (indent, title) in opened or (rest in said if result == "failed" else time):
            is_empty = last == (indent, title) and result == "passed"
            opened.discard((indent, title))
            last = None
            yield indent, Test((title,), "skipped" if is_empty else result, said.get(rest, ""))


def _jest(text: str) -> Iterator[Run]:
    for before, totals, _ in _runs(_JEST_TOTALS, text):
        listed: list[Test] = []
        failures: dict[tuple[str, ...], str] = {}
        _, *parts = _JEST_FILE.split(before.partition("\nSummary of all failing tests\n")[0])
        for word, file, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            listed += _jest_listing(file, body)
            for title, said in _JEST_FAILURE.findall(body if word == "FAIL" else ""):
                titles = () if title == "Test suite failed to run" else title.split(NESTED)
                failures.setdefault((file, *titles), said)
        tests = sum(len(path) > 1 for path in failures)
        counts = _counts(totals[2])
        if tests > counts["failed"]:  # a test printed one of them, and there is no telling which
            failures = {}
        yield _reconciled(listed, failures, counts, is_whole=_adds_up(totals[1]))


def _jest_listing(file: str, body: str) -> Iterator[Test]:
    suites: list[str] = []
    for line in body.split("\n"):
        if not _indent(line) or line.startswith(("  ● ", "  console.")):
            return
        del suites[max(0, _indent(line) // 2 - 1) :]
        if found := _JEST_TEST.fullmatch(line.lstrip()):
            yield Test((file, *suites, *found[2].split(NESTED)), _MARKS[found[1][0]])
        else:
            suites += [line.lstrip()]


def _vitest(text: str) -> Iterator[Run]:
    """The default reporter lists some tests that passed, but not by their whole names."""
    for before, totals, _ in _runs(_VITEST_TOTALS, text):
        progress, *sections = _VITEST_FAILURES.split(before)
        failures: dict[tuple[str, ...], str] = {}
        for block in (each for part in sections for each in re.split(r"(?m)^⎯+\[.*\]⎯+$", part)):
            if found := _VITEST_FAILURE.match(block):
                for line in found[1].strip("\n").split("\n"):
                    name = line.removeprefix(" FAIL  ").strip()
                    name = name if " > " in name else name.partition(" [ ")[0]
                    failures.setdefault((*name.split(" > "),), found[2])
        progress = re.sub(r"(?m)^std(?:out|err) \| .*\n(?:.+\n)*", "", progress)
        listed = [
            Test((*_VITEST_NOTES.sub("", name, count=1).split(" > "),), _MARKS[mark])
            for mark, name in _VITEST_TEST.findall(progress)
        ]
        is_whole = all(map(_adds_up, totals.groups()))
        yield _reconciled(listed, failures, _counts(totals[2]), is_whole=is_whole)


def _adds_up(totals: str) -> bool:
    """The last number is the total. The others fall short of it if the runner gave up early."""
    numbers = [*map(int, re.findall(r"\b\d+\b(?! of )", totals))]
    return sum(numbers[:-1]) >= sum(numbers[-1:])


def _counts(totals: str) -> Counter[str]:
    return Counter({word: int(n) for n, word in re.findall(r"\b(\d+) ([a-z]+)", totals)})


def _reconciled(
    listed: list[Test], failures: dict[tuple[str, ...], str], tests: Counter[str], *, is_whole: bool
) -> Run:
    """Join a verbose listing, if there is a true one, with the failures that were reported in full.

    Passes without a name are counted only if the run is whole, and its failures have names.
    Otherwise any test that is not named would be taken for one of them.
    """
    kept = [t for t in listed if t.result != "failed" or t.path in failures]
    if sum(test.result == "passed" for test in kept) != tests["passed"]:
        kept = []
    named = {test.path for test in kept if test.result == "failed"}
    kept += [Test(path, "failed") for path in failures if path not in named]
    kept = [replace(t, said=failures[t.path]) if t.result == "failed" else t for t in kept]
    if is_whole and (failures or not tests["failed"]):
        return kept, tests["passed"]
    return kept, sum(test.result == "passed" for test in kept)


def _mocha(text: str) -> Iterator[Run]:
    for before, totals, after in _runs(_MOCHA_TOTALS, text):
        failures = [*islice(_mocha_failures(after), int(totals[2] or 0))]
        # A hook that fails stands for its suite. One outside all suites has no name.
        hooks = {t.path[:-1]: t.said for t in failures if _MOCHA_HOOK.match(t.path[-1])}
        tests = [test for test in failures if not _MOCHA_HOOK.match(test.path[-1])]
        tests += [Test(path, "failed", said) for path, said in hooks.items() if len(path) > 1]
        yield [*_mocha_listing(before), *tests], int(totals[1])


def _mocha_failures(text: str) -> Iterator[Test]:
    """They are numbered in order. Each title is indented further, and the last ends in a colon."""
    number, blocks = 1, list[list[str]]()
    for paragraph in text.strip("\n").split("\n\n"):
        if paragraph.lstrip("\n").startswith(start := f"  {number}) "):
            number += 1
            blocks.append(paragraph.lstrip("\n").removeprefix(start).split("\n"))
        elif blocks:
            blocks[-1] += ["", *paragraph.split("\n")]
    for lines in blocks:
        depth = next(
            (n for n, line in enumerate(lines) if n and _indent(line) != 5 + 2 * n), len(lines)
        )
        path = [line.strip() for line in lines[:depth]]
        yield Test(("mocha", *path[:-1], path[-1][:-1]), "failed", "\n".join(lines[depth:]))


def _mocha_listing(text: str) -> Iterator[Test]:
    """A suite is only an indented line, and so is most of an object that a test prints."""
    suites: list[str] = []
    in_an_object, previous = False, ""
    for line in text.split("\n"):
        depth, odd = divmod(_indent(line) - 2, 2)
        found = _MOCHA_TEST.fullmatch(words := line.strip())
        if depth < 0:
            in_an_object = line.endswith(("{", "["))
        elif odd or depth > len(suites):
            pass
        elif found:
            in_an_object = False
            if found[1]:
                yield Test(("mocha", *suites[:depth], found[2]), _MARKS[found[1]])
        elif not (in_an_object or _FRAME.match(words) or (suites and previous and not depth)):
            suites[depth:] = [words]
        previous = line
