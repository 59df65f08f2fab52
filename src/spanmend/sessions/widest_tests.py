"""Choose a check: the widest call of a test runner that the session itself made."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from spanmend.cases.case import Step
from spanmend.environments.shell.guarded_files import is_a_test
from spanmend.importers.harnesses.shell_text import folder_after, split_words
from spanmend.sessions.commands import RUNNER, Call, calls_in

_NOT_FOUND = 127
_RUNS_NONE = re.compile(
    r"--(?:collect-only|co|version|help|list\w*|no-run|watch\w*|fixtures|pdb)|-h"
)
_HIDES_FAILURES = re.compile(
    r"-[xu]|--?(?:exitfirst|maxfail|bail|failfast|sw|stepwise|(?:[\w-]+-)?update[\w-]*)(?:=.*)?"
)
_FILTERS = re.compile(
    r"(?:-[kmtg]|-run|--(?:lf|last-failed|deselect|ignore|grep|filter|testNamePattern|testPathPatterns?"
    r"|test-name-pattern|onlyChanged|changed))(?:=.*)?"
)
_TAKES_A_VALUE = re.compile(
    r"-[cnoprW]|--(?:tb|cov|cov-report|config|rootdir|timeout|durations|reporter|require|import|color"
    r"|maxfail|junit-?xml|settings|maxWorkers|log-level|ignore|deselect)|-(?:timeout|count|tags)"
)
_SETS_UP = re.compile(
    r"cd |export |(?:source|\.) [^~]*bin/activate\W?$|(?:npx )?tsc\b(?!.*--noEmit)"
    r"|(?:npm|pnpm|yarn)(?: run)? build\b|make(?: build| all)?$"
)


class TestRun(NamedTuple):
    """Of two, the greater is the wider, or else the later."""

    is_unfiltered: bool
    test_files: int
    step: int
    command: str


def widest_test_run(steps: Sequence[Step], workdir: str, files: Collection[str]) -> TestRun | None:
    """`files` are the project's, relative to the workdir."""
    paths = {posixpath.join(workdir, path): is_a_test(path) for path in files}
    runs = (
        run
        for number, step in enumerate(steps, 1)
        if step.exit_code != _NOT_FOUND
        for run in _test_runs(number, calls_in(step.action), workdir, paths)
    )
    return max(runs, default=None)


def _test_runs(
    step: int, calls: Sequence[Call], workdir: str, paths: dict[str, bool]
) -> Iterator[TestRun]:
    for call in calls:
        runner = RUNNER.match(str(call))
        if not runner or re.search("[$`]", str(call)) or any(map(_RUNS_NONE.fullmatch, call.words)):
            continue
        before = [str(e) for e in calls if call.at in e.scope and _SETS_UP.match(str(e))]
        folder = folder_after(" && ".join(before), workdir)
        if not f"{folder}/".startswith(f"{workdir}/") or not folder:
            continue
        length = runner[0].count(" ") + 1
        arguments = [*_showing_every_test(call.words[length:], "pytest" in runner[0])]
        places = [*_places(arguments, folder)]
        covered = [is_one for path, is_one in paths.items() if _lies_in(path, places or [folder])]
        is_filtered = not covered or any(map(_FILTERS.fullmatch, arguments))
        own = " ".join((*call.variables, *call.words[:length], *arguments)).removesuffix(" --")
        yield TestRun(not is_filtered, sum(covered), step, " && ".join([*before, own]))


def _showing_every_test(arguments: Sequence[str], is_pytest: bool) -> Iterator[str]:
    """A check must neither stop at the first failure, nor rewrite what its tests expect."""
    for before, word in zip(("", *arguments), arguments, strict=False):
        if not (_HIDES_FAILURES.fullmatch(word) or before == "--maxfail"):
            yield word.replace("x", "") if is_pytest and re.fullmatch("-[xvqsl]+", word) else word


def _places(arguments: Sequence[str], folder: str) -> Iterator[str]:
    """Give the paths among the arguments. A test's name is taken for a path at which nothing is."""
    for before, word in zip(("", *arguments), arguments, strict=False):
        if not (word.startswith("-") or _TAKES_A_VALUE.fullmatch(before)):
            path = re.sub(r"/?\.\.\.$|[^/]*\*.*", "", "".join(split_words(word)))
            yield posixpath.normpath(posixpath.join(folder, path))


def _lies_in(path: str, places: Sequence[str]) -> bool:
    return any(f"{path}/".startswith(f"{place}/") for place in places)
