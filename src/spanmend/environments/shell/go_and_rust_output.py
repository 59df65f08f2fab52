"""Each test's result, from what `go test -v` or `cargo test` printed."""

import re
from collections.abc import Iterator

from spanmend.environments.protocol import TestResult
from spanmend.environments.shell.javascript_output import Run, Test

_WORDS: dict[str, TestResult] = {
    **dict.fromkeys(("PASS", "ok"), "passed"),
    **dict.fromkeys(("FAIL", "FAILED"), "failed"),
    **dict.fromkeys(("SKIP", "ignored"), "skipped"),
}
_GO_PACKAGE = re.compile(r"^(ok  |FAIL)\t(\S+)(?:\t[\d(]| \[\w+ failed\]).*", re.M)
_GO_SPEAKER = re.compile(r"=== (?:RUN|CONT|NAME) +(\S+)$")
_GO_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_CARGO_TARGET = re.compile(
    r"^ {5}Running (?:unittests )?(\S+) \((?:\S*/)?(\w+)-\w+\)$|^ {3}Doc-tests (\S+)$", re.M
)
_CARGO_TOTALS = re.compile(r"^test result: \w+\. \d+ passed; (\d+) failed; ", re.M)
_CARGO_RESULT = re.compile(r"^test (.+?)(?: - should panic)? \.\.\. (ok|ignored)\b", re.M)
_CARGO_SAID = re.compile(r"^---- (.+) stdout ----$", re.M)
_CARGO_PANIC = re.compile(r"^thread .*\n((?:(?!note: |stack backtrace:).+\n)*)", re.M)


def go_and_rust_runs(text: str) -> Iterator[Run]:
    for tests in (*_go(text), *_cargo(text)):
        yield tests, sum(test.result == "passed" for test in tests)


def _go(text: str) -> Iterator[list[Test]]:
    """Without -v it neither names nor counts the tests that passed, so it has shown nothing."""
    if "=== RUN " not in text:
        return
    parts = _GO_PACKAGE.split(text)
    for body, word, package in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        said: dict[str, list[str]] = {}
        results: dict[str, TestResult] = {}
        speaker: list[str] = []
        for line in body.split("\n"):
            if found := _GO_SPEAKER.search(line):
                speaker = said.setdefault(found[1], [])
            elif (found := _GO_RESULT.search(line)) and found[2] in said:
                results[found[2]] = _WORDS[found[1]]
            elif line.startswith(("    ", "panic: ")):
                speaker.append(line)
        failed = [name for name, result in results.items() if result == "failed"]
        parents = {name[: slash.start()] for name in failed for slash in re.finditer("/", name)}
        tests = [
            Test(("go", package, name), result, "\n".join(said[name]))
            for name, result in results.items()
            if name not in parents
        ]
        yield [*tests, Test(("go", package), "failed")] if word == "FAIL" and not failed else tests


def _cargo(text: str) -> Iterator[list[Test]]:
    """What a test printed comes after the results, and before the last list of failures."""
    _, *parts = _CARGO_TARGET.split(text)
    for file, crate, documented, body in zip(*(parts[n::4] for n in range(4)), strict=True):
        if not (totals := [*_CARGO_TOTALS.finditer(body)]):
            continue
        place = ("cargo", crate or documented, file or "doc")
        progress, _, rest = body[: totals[-1].start()].partition("\nfailures:\n")
        printed, _, listed = rest.rpartition("\nfailures:\n")
        _, *blocks = _CARGO_SAID.split(printed)
        said = {
            name: panic[1] if (panic := _CARGO_PANIC.search(block)) else block
            for name, block in zip(blocks[::2], blocks[1::2], strict=True)
        }
        failed = [line.strip() for line in listed.split("\n") if line.strip()]
        results = {name: _WORDS[word] for name, word in _CARGO_RESULT.findall(progress)}
        results |= dict.fromkeys(failed[: int(totals[-1][1])], "failed")
        yield [
            Test((*place, re.sub(r" \(line \d+\).*", "", name)), result, said.get(name, ""))
            for name, result in results.items()
        ]
